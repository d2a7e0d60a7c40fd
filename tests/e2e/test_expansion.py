"""Pools buy the nodes that waiting pods need, and no others."""

import pytest

from gpuweave.sandbox.hardware import SimulatedCard, set_cards
from gpuweave.sandbox.install import apply
from gpuweave.shared.api import names
from gpuweave.shared.api.daemon_set import DAEMON_SETS
from gpuweave.shared.api.karpenter import NODE_CLAIMS
from gpuweave.shared.api.node import MANAGED, NODES, PLUGIN
from gpuweave.shared.api.provisioning import GPU_NODE_CLAIMS
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.bus.errors import BusError
from tests.support.builders import container, machine
from tests.support.cloud import ONE, TWO
from tests.support.world import eventually

HALF, WHOLE = {"vram-request": "8Gi"}, {"share": "1"}


async def test_a_burst_gets_the_cheapest_nodes_once_the_pause_ends(world, cloud):
    await cloud.pause(" True ")
    await cloud.sell(ONE, TWO)
    await cloud.pool()
    pods = [f"p{number}" for number in range(6)]
    for name in pods:
        await world.create(name, HALF)
    for name in pods:
        await cloud.told(name, "paused")
    assert await cloud.claims() == []

    await cloud.pause(None)
    traces = [(await world.bound(p))["metadata"]["annotations"][names.TRACEPARENT] for p in pods]

    await cloud.has(("one", "Ready"), ("two", "Ready"))
    await cloud.told("p0", "A node is on its way")
    claims, node_claims = await cloud.items(GPU_NODE_CLAIMS), await cloud.items(NODE_CLAIMS)
    for claim, node_claim in zip(claims, node_claims, strict=True):
        assert claim["metadata"]["name"] == node_claim["metadata"]["name"]
        assert node_claim["spec"]["expireAfter"] == "Never"
        trace_id = claim["metadata"]["annotations"][names.TRACEPARENT].split("-")[1]
        assert any(trace_id in trace for trace in traces)
        node = await world.get(NODES.path(name=claim["status"]["nodeName"]))
        ours = {MANAGED: "true", PLUGIN: "false", names.POOL: "burst", "team": "burst"}
        assert ours.items() <= node["metadata"]["labels"].items()


async def test_a_node_counts_as_on_its_way_until_its_card_appears(world, cloud):
    await cloud.sell(ONE, faults={"one": "no-cards"})
    await cloud.pool("east")
    await cloud.pool("west")
    await world.create("a", HALF)
    (node,) = await eventually(cloud.node_names)

    await cloud.rounds()
    assert await cloud.claims() == [("one", "Launching")]
    await set_cards(world.kube, node, (SimulatedCard("GPU-late", "Tesla T4", 16384),))

    assert (await world.bound("a"))["spec"]["nodeName"] == node
    await cloud.has(("one", "Ready"))


async def test_nothing_is_bought_for_a_host_port_that_a_daemon_set_holds(world, cloud):
    on_8080 = [{**container(), "ports": [{"containerPort": 8080, "hostPort": 8080}]}]
    labels = {"app": "exporter"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": on_8080}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    await world.kube.create(
        DAEMON_SETS.path("default"), {"metadata": {"name": "exporter"}, "spec": spec}
    )
    try:
        await world.add_nodes(machine())
        await world.create("exporter-n1", containers=on_8080, nodeName="n1")
        await cloud.sell(ONE)
        await cloud.pool()
        await world.create("a", {"vram-request": "4Gi"}, containers=on_8080)
        await world.waiting("a", "8080")
        await cloud.told("a", "8080")
        await cloud.rounds()
        assert await cloud.claims() == []
    finally:
        await world.kube.delete(DAEMON_SETS.path("default"))


async def test_a_quota_buys_nothing_until_it_is_raised(world, cloud):
    async def allow(vram):
        metadata = {"name": "team", "namespace": "default"}
        item = {"apiVersion": names.API_VERSION, "kind": "GPUResourceQuota", "metadata": metadata}
        await apply(world.kube, GPU_QUOTAS, {**item, "spec": {"total": {"vram": vram}}})

    await world.add_nodes(machine())
    await world.run("full", WHOLE)
    await allow("16Gi")
    try:
        await cloud.sell(ONE, TWO)
        await cloud.pool()
        for number in range(5):
            await world.create(f"p{number}", HALF)
        for number in range(5):
            assert (await world.waiting(f"p{number}", "quota"))["reason"] == "QuotaExceeded"
        await cloud.rounds()
        assert await cloud.claims() == []

        await allow("24Gi")
        await world.granted_mib(24 * 1024)
        await cloud.rounds()
        assert await cloud.claims() == [("one", "Ready")]
    finally:
        await world.kube.delete(GPU_QUOTAS.path("default"))


async def test_room_that_the_allocator_denies_does_not_count(world, cloud):
    await world.add_nodes(machine("closed"), machine("crowded", cpu=2))
    await world.ask("gpu.close", {"node": "closed"})
    try:
        await world.create("other", containers=[container(cpu="2")], nodeName="crowded")
        await cloud.sell(ONE)
        await cloud.pool()
        pod = await world.run("a", HALF, containers=[container(cpu="1")])
        assert pod["spec"]["nodeName"] not in ("closed", "crowded")
    finally:
        await world.ask("gpu.close", {"node": "closed", "closed": False})


async def test_a_gang_is_bought_for_once_it_is_complete(world, cloud):
    member = {**WHOLE, "gang": "ring", "gang-size": 2}
    await cloud.sell(ONE)
    await cloud.pool(idle_for="0s")
    await world.create("a", member)
    await cloud.told("a", "gang ring")
    assert await cloud.claims() == []

    await world.run("b", member)
    await world.bound("a")
    claims = await cloud.items(GPU_NODE_CLAIMS)
    assert [claim["metadata"]["name"] for claim in claims] == ["gpuweave-1", "gpuweave-2"]


async def test_a_pod_that_preempts_gets_no_node(world, cloud):
    await world.add_nodes(machine())
    await world.run("victim", WHOLE)
    await cloud.sell(ONE)
    await cloud.pool()
    await world.create("urgent", WHOLE, priorityClassName="high")
    await world.waiting("urgent", "preempts")
    await cloud.rounds()
    assert await cloud.claims() == []


@pytest.mark.parametrize(
    ("limit", "saying"),
    [({"maxNodes": 2}, "maximum"), ({"maxCostPerHour": "2.5"}, "budget")],
    ids=["nodes", "budget"],
)
async def test_a_limit_is_never_passed(world, cloud, limit, saying):
    await cloud.sell(ONE)
    await cloud.pool(**limit)
    for name in "abc":
        await world.create(name, WHOLE)
    await cloud.told("c", saying)
    await cloud.has(("one", "Ready"), ("one", "Ready"))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("sold-out", "LaunchFailed"), ("never-joins", "TimedOut"), ("no-cards", "NoCards")],
)
async def test_the_next_offer_follows_one_that_fails(world, cloud, fault, reason):
    await cloud.sell(ONE, TWO, faults={"one": fault})
    await cloud.pool(maxNodes=1)
    await world.create("a", HALF)
    if fault != "sold-out":
        await cloud.has(("one", "Launching"))
        if fault == "no-cards":
            await eventually(cloud.node_names)
            await cloud.rounds(3)
        # Paused, so that the short time limit strikes only this claim.
        await cloud.pause("true")
        await cloud.pool(maxNodes=1, arrivalTimeout="0s")
        await cloud.has(("one", "Failed"))
        await cloud.pool(maxNodes=1)
        await cloud.rounds(3)
        await cloud.pause(None)

    node = (await world.bound("a"))["spec"]["nodeName"]
    await cloud.has(("one", "Failed"), ("two", "Ready"))
    assert await cloud.node_names() == {node}
    assert len(await cloud.items(NODE_CLAIMS)) == 1
    assert (await cloud.items(GPU_NODE_CLAIMS))[0]["status"]["conditions"][0]["reason"] == reason

    await cloud.pool(maxNodes=1, retryAfter="0s")
    if fault == "no-cards":
        await cloud.rounds(4)
        assert ("one", "Failed") in await cloud.claims()
        await cloud.sell(ONE, TWO, labels={"image": "mended"})
    await cloud.has(("two", "Ready"))


async def test_an_order_on_the_bus_is_placed_once(world, cloud):
    order = {"id": "batch", "request": {"vram": "8Gi"}, "count": 4, "pool": "burst"}
    with pytest.raises(BusError, match="does not buy nodes"):
        await world.ask("nodes.expand", order)
    await cloud.sell(ONE, TWO)
    await cloud.pool()
    await cloud.rounds(2)

    quote = await world.ask("nodes.expand", {**order, "dryRun": True})
    assert [(n["instanceType"], n["costPerHour"]) for n in quote["nodes"]] == [("two", 1.8)]
    assert await cloud.claims() == []

    first = await world.ask("nodes.expand", order)
    await cloud.has(("two", "Ready"))
    again = await world.ask("nodes.expand", order)
    assert [n["name"] for n in again["nodes"]] == [n["name"] for n in first["nodes"]]
    assert (await world.ask("nodes.list"))["items"] == again["nodes"]
    with pytest.raises(BusError, match="another id"):
        await world.ask("nodes.expand", {**order, "count": 5})
    too_large = await world.ask("nodes.expand", {"id": "huge", "request": {"vram": "80Gi"}})
    assert (too_large["nodes"], too_large["unserved"]) == ([], 1)
    assert "No offer" in too_large["reason"]

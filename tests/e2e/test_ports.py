"""Automatic host ports, through the API server and the webhook, and on the bus."""

import asyncio

import pytest

from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.kv import StoreUnavailable
from gpuweave.shared.kube.client import KubeRefusal
from tests.support.builders import container, machine
from tests.support.holds import (
    REJECTED_LATER,
    holder_kinds,
    holding_pod,
    name_of,
    port_of,
    restart,
    some_owner,
    submit,
)
from tests.support.world import eventually

PORTS = "port-allocator"
FIRST = 21000


@pytest.fixture
async def ranges(world):
    """Restarts the service with so many ports in each range, and at the end as it was."""

    async def narrow(count, **settings):
        last = FIRST + count - 1
        cluster, per_node = f"{FIRST}-{last}", f"{FIRST + 1000}-{last + 1000}"
        await restart(world, PORTS, cluster_ports=cluster, per_node_ports=per_node, **settings)

    yield narrow
    for item in (await world.ask("ports.list"))["items"]:
        await world.ask("ports.release", {"id": item["id"], "namespace": item["namespace"]})
    await restart(world, PORTS)


async def allocate(world, id_, **fields):
    return (await world.ask("ports.allocate", {"id": id_, **fields}))["port"]


async def test_of_200_pods_at_once_as_many_get_a_port_as_the_range_has_free(world, ranges):
    await ranges(21)
    await world.add_nodes(machine())
    fixed = container() | {"ports": [{"containerPort": 80, "hostPort": FIRST + 3}]}
    await world.create("native", containers=[fixed], nodeName="n1")

    async def seen():
        return (await world.ask("gpu.ports"))["items"]

    await eventually(seen)
    pod = holding_pod(port=True)

    results = await asyncio.gather(
        *(submit(world, pod) for _ in range(200)), return_exceptions=True
    )

    given = sorted(port_of(result) for result in results if isinstance(result, dict))
    assert given == [port for port in range(FIRST, FIRST + 21) if port != FIRST + 3]
    refusals = [str(result) for result in results if not isinstance(result, dict)]
    assert all("all 21 are taken" in text and "GPUWEAVE_CLUSTER_PORTS" in text for text in refusals)
    await holder_kinds(world, ["pod"] * 20, "ports.list")


async def test_dry_runs_and_refused_pods_leak_nothing(world, ranges):
    await ranges(1, admission_seconds=1)
    assert port_of(await submit(world, holding_pod(port=True), dry_run=True)) == FIRST
    assert (await world.ask("ports.list"))["items"] == []

    with pytest.raises(KubeRefusal, match="Sometimes"):
        await submit(world, holding_pod(port=True, **REJECTED_LATER))
    await holder_kinds(world, [], "ports.list")
    assert port_of(await submit(world, holding_pod(port=True))) == FIRST

    owner = some_owner()
    with pytest.raises(KubeRefusal, match="no host port is free"):
        await submit(world, holding_pod(owner=owner, replicas=1, port=True))
    assert (await world.ask("counter.get", {"owner": owner["uid"]}))["count"] == 0


async def test_a_port_returns_when_its_pod_is_gone_and_is_given_out_last(world, ranges):
    await ranges(3)
    await world.add_nodes(machine())
    a, b = [await submit(world, holding_pod(port=True)) for _ in range(2)]
    await world.bound(name_of(a))
    await world.delete(name_of(a), {"gracePeriodSeconds": 600})
    await world.set_phase(name_of(b), "Succeeded")
    await holder_kinds(world, ["pod"], "ports.list")

    async def free_port():
        try:
            return port_of(await submit(world, holding_pod(port=True)))
        except KubeRefusal:
            return None

    assert [await free_port(), await eventually(free_port)] == [FIRST + 2, port_of(b)]
    assert await free_port() is None
    await world.delete(name_of(a))
    assert await eventually(free_port) == port_of(a)


@pytest.mark.parametrize("on_host", [False, True], ids=["mapped", "host-network"])
async def test_the_named_port_gets_one_that_the_pod_does_not_use_itself(world, ranges, on_host):
    await ranges(2)
    own = {"containerPort": FIRST} | ({} if on_host else {"hostPort": FIRST})

    pod = await submit(world, holding_pod(port=True, ports=[own], hostNetwork=on_host))

    assert port_of(pod) == FIRST + 1
    container_ports = [port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]]
    assert container_ports == [FIRST, FIRST + 1 if on_host else 8000]


async def test_bus_clients_get_ports_by_node_or_for_the_cluster(world, ranges):
    await ranges(2)
    on_nodes = [await allocate(world, id_, node=id_[:2]) for id_ in ("n1a", "n2a", "n1b", "n1a")]
    assert [port - FIRST for port in on_nodes] == [1000, 1000, 1001, 1000]
    assert await allocate(world, "é *>.\n" * 40, leaseSeconds=1) == FIRST

    for request, code in [
        ({"id": "n1c", "node": "n1"}, "no_room"),
        ({"id": "n1a"}, "conflict"),
        ({"id": "x", "leaseSeconds": 3601}, "invalid"),
        ({"id": "a,b)", "forPod": {}}, "invalid"),
    ]:
        with pytest.raises(BusError) as failure:
            await world.ask("ports.allocate", request)
        assert failure.value.code == code
    page = await world.ask("ports.list", {"node": "n1", "limit": 1})
    rest = await world.ask("ports.list", {"node": "n1", "cursor": page["next"]})
    assert [item["id"] for item in page["items"] + rest["items"]] == ["n1a", "n1b"]

    await holder_kinds(world, ["claim"] * 3, "ports.list")
    assert (await world.ask("ports.release", {"id": "n1b"}))["released"]
    assert await allocate(world, "n1c", node="n1") == FIRST + 1001


async def test_claims_outlive_a_wiped_store_and_then_their_leader(world, ranges):
    await ranges(2)
    await allocate(world, "released")
    await world.ask("ports.release", {"id": "released"})
    port = await allocate(world, "kept")

    await world.wipe_store()

    async def rewritten():
        try:
            async with world.written_bucket(PORTS, f"gpuweave-{PORTS}") as bucket:
                return await bucket.keys()
        except StoreUnavailable:
            return None

    await eventually(rewritten)
    await ranges(2)
    items = (await world.ask("ports.list"))["items"]
    assert [(item["id"], item["port"]) for item in items] == [("kept", port)]

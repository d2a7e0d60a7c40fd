"""The controller keeps clusters, pools, GPU objects and GPUNodes true to the fleet."""

import pytest

from gpuweave.sandbox.install import apply
from gpuweave.shared.api.gpu import GPUS
from gpuweave.shared.api.gpu_cluster import GPU_CLUSTERS
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.names import API_VERSION, POOL
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pool import GPU_POOLS, TEMPLATES
from gpuweave.shared.kube.events import EVENTS
from tests.support.builders import machine
from tests.support.world import eventually

TITLES = {
    GPU_CLUSTERS: "GPUCluster",
    GPU_POOLS: "GPUPool",
    TEMPLATES: "SchedulingConfigTemplate",
    GPU_NODES: "GPUNode",
}


@pytest.fixture(autouse=True)
async def _tidy(world):
    yield
    for kind in (GPU_CLUSTERS, GPU_POOLS, TEMPLATES):
        await world.kube.delete(kind.path())


async def put(world, kind, name, **spec):
    item = {"apiVersion": API_VERSION, "kind": TITLES[kind], "metadata": {"name": name}}
    await apply(world.kube, kind, item | {"spec": spec})


async def objects(world, kind):
    return {item["metadata"]["name"]: item for item in (await world.get(kind.path()))["items"]}


async def shows(world, kind, name, **expected):
    """Waits for these fields of the status. A condition's type stands for its reason."""

    async def check():
        item = (await objects(world, kind)).get(name, {})
        status = item.get("status", {})
        conditions = {c["type"]: c for c in status.get("conditions", ())}
        flat = status | {type_: c["reason"] for type_, c in conditions.items()}
        assert {key: flat.get(key) for key in expected} == expected
        assert status["observedGeneration"] == item["metadata"]["generation"]
        return conditions

    return await eventually(check)


async def holds(check):
    async def passes():
        await check()
        return True

    await eventually(passes, 30)


def team(name):
    return {"matchLabels": {"team": name}}


async def test_a_pool_sums_its_nodes_and_follows_its_selector(world):
    await world.add_nodes(*(machine(n, i, labels={"team": n}) for i, n in enumerate("ab", 1)))
    await put(world, GPU_POOLS, "default")
    ratios = {"vramPercent": 150, "tflopsPercent": 200}
    await put(world, GPU_POOLS, "p", nodeSelector=team("b"), oversubscription=ratios)
    pod = await world.run("half", {"share": "0.5"}, nodeSelector={"team": "b"})
    half = {"vramMiB": 8192, "tflops": 32.5}
    await shows(
        world,
        GPU_POOLS,
        "p",
        nodes=1,
        cards=2,
        capacity={"vramMiB": 32768, "tflops": 130},
        virtualCapacity={"vramMiB": 49152, "tflops": 260},
        granted=half,
        Ready="Ready",
    )

    await put(world, GPU_POOLS, "p", nodeSelector=team("a"))
    await shows(world, GPU_POOLS, "p", cards=1, granted={"vramMiB": 0, "tflops": 0})
    await shows(world, GPU_POOLS, "default", cards=2, granted=half)
    assert await world.pod("half") == pod


async def test_a_pool_reports_overlaps_and_a_missing_template(world):
    await world.add_nodes(machine("n1", labels={"team": "a"}))
    await put(world, GPU_POOLS, "first", nodeSelector=team("a"))
    await put(world, GPU_POOLS, "second", nodeSelector={}, schedulingConfigTemplate="apart")
    await shows(world, GPU_POOLS, "first", nodes=1, Overlap="NodesShared")
    conditions = await shows(world, GPU_POOLS, "second", nodes=0, Ready="TemplateMissing")
    assert conditions["Overlap"]["message"] == "n1 is in first, and also selected by second"

    async def warned():
        events = (await world.get(EVENTS.path()))["items"]
        reasons = {e["reason"] for e in events if e["regarding"]["name"] == "second"}
        assert reasons == {"NodesShared", "TemplateMissing"}

    await holds(warned)
    await put(world, TEMPLATES, "apart", policy="spread")
    await world.kube.patch(NODES.path(name="n1"), {"metadata": {"labels": {POOL: "second"}}})
    await shows(world, GPU_POOLS, "second", nodes=1, Ready="Ready")
    typo = {"matchExpressions": [{"key": "team", "operator": "in", "values": ["a"]}]}
    await put(world, GPU_POOLS, "first", nodeSelector=typo)
    await shows(world, GPU_POOLS, "first", Ready="InvalidSelector", Overlap="NoOverlap")


async def test_a_cluster_keeps_its_own_pools_and_no_others(world):
    await world.add_nodes(*(machine(n, i, labels={"team": n}) for i, n in enumerate("abc", 1)))
    await put(world, GPU_POOLS, "theirs", nodeSelector=team("c"))
    a, b = ({"name": name, "spec": {"nodeSelector": team(name)}} for name in "ab")
    await put(world, GPU_CLUSTERS, "main", pools=[a, b, {"name": "theirs"}])
    await shows(world, GPU_CLUSTERS, "main", pools=2, nodes=2, cards=3, Ready="PoolNotOwned")

    await world.kube.patch(GPU_POOLS.path(name="b"), {"spec": {"nodeSelector": team("x")}})
    await put(world, GPU_CLUSTERS, "main", pools=[b])
    await shows(world, GPU_CLUSTERS, "main", pools=1, cards=2, Ready="Ready")

    async def only(*names):
        pools = await objects(world, GPU_POOLS)
        assert {name: pool["spec"]["nodeSelector"] for name, pool in pools.items()} == {
            name: team("c" if name == "theirs" else name) for name in names
        }

    await holds(lambda: only("b", "theirs"))
    await world.kube.delete(GPU_CLUSTERS.path(name="main"))
    await holds(lambda: only("theirs"))


async def test_gpu_objects_show_holders_and_go_with_their_card(world):
    async def cards_are(*expected):
        statuses = [gpu["status"] for gpu in (await objects(world, GPUS)).values()]
        assert expected == tuple(
            (s["state"], s["grantedVramMiB"], [h["name"] for h in s.get("holders", ())])
            for s in statuses
            if s["node"] == "shown.example"
        )

    await world.add_nodes(machine("shown.example", [{}, {"healthy": False}]))
    await world.run("chat", {"vram-request": "4Gi"})
    await world.ask("gpu.allocate", {"id": "job", "request": {"vram": "1Gi"}})
    await holds(lambda: cards_are(("InUse", 5120, ["job", "chat"]), ("Unhealthy", 0, [])))

    await world.set_phase("chat", "Succeeded")
    await world.ask("gpu.release", {"id": "job"})
    await world.kube.delete(GPUS.path())
    await holds(lambda: cards_are(("Free", 0, []), ("Unhealthy", 0, [])))

    card = {"uuid": "GPU-shown.example-0", "index": 0, "model": "Tesla T4", "vramMiB": 16384}
    await put(world, GPU_NODES, "shown.example", gpus=[card])
    await world.kube.patch(NODES.path(name="shown.example"), {"spec": {"unschedulable": True}})
    await holds(lambda: cards_are(("Unavailable", 0, [])))

    await world.kube.delete(NODES.path(name="shown.example"))
    await holds(cards_are)


async def test_a_gpu_node_goes_only_when_its_node_has_gone_for_good(world):
    await put(world, GPU_NODES, "early")
    await world.add_nodes(machine("back"), machine("gone"))
    await put(world, GPU_POOLS, "default")
    await shows(world, GPU_POOLS, "default", nodes=2)
    await world.kube.delete(NODES.path())
    await world.kube.create(NODES.path(), {"metadata": {"name": "back"}})
    await shows(world, GPU_POOLS, "default", nodes=1)
    settled = await objects(world, GPU_POOLS)

    async def collected():
        assert set(await objects(world, GPU_NODES)) == {"early", "back"}

    await holds(collected)
    assert await objects(world, GPU_POOLS) == settled

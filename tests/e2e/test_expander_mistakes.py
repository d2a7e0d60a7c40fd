"""Wrong offers, wrong pools, broken nodes and hand-written claims waste no money."""

from gpuweave.sandbox.hardware import SimulatedCard, set_cards
from gpuweave.services.node_expander.claims import FINALIZER
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.karpenter import NODE_CLAIMS
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pool import GPU_POOLS
from gpuweave.shared.api.provisioning import GPU_NODE_CLAIMS
from tests.support.builders import container
from tests.support.cloud import ONE, TWO
from tests.support.world import eventually

HALF = {"vram-request": "8Gi"}
READY = ("one", "Ready")


async def test_an_offer_that_overstates_its_card_is_bought_once(world, cloud):
    await cloud.sell(ONE, TWO, faults={"one": "no-cards"})
    await cloud.pool(idle_for="0s", retryAfter="0s")
    await world.create("a", {"vram-request": "16000Mi"})
    (node,) = await eventually(cloud.node_names)
    await set_cards(world.kube, node, (SimulatedCard("GPU-small", "Tesla T4", 15360),))

    await world.bound("a")
    await cloud.told("gpuweave-1", "less than its offer says")
    await cloud.rounds(4)
    await cloud.has(("one", "Failed"), ("two", "Ready"))


async def test_a_refused_launch_bars_the_offer_for_its_own_pool_alone(world, cloud):
    await cloud.sell(ONE)
    spec = {
        "nodeSelector": {"matchLabels": {"team": "a b"}},
        "provisioning": {"nodeClasses": ["cloud"], "maxNodes": 1, "minNodes": 1},
    }
    pool = {"apiVersion": API_VERSION, "kind": "GPUPool", "metadata": {"name": "bad"}}
    await world.kube.create(GPU_POOLS.path(), {**pool, "spec": spec})
    await cloud.has(("one", "Failed"))
    await cloud.pool()
    await world.run("a", HALF)
    await cloud.has(("one", "Failed"), READY)


async def test_an_empty_node_with_no_usable_card_is_replaced(world, cloud):
    await cloud.sell(ONE)
    await cloud.pool(idle_for="0s", maxNodes=1, minNodes=1, warmCards=1)
    await cloud.has(READY)
    (node,) = await cloud.node_names()
    (card,) = (await world.get(GPU_NODES.path(name=node)))["spec"]["gpus"]
    sick = {**card, "healthy": False, "fault": "Xid 79"}
    await world.kube.patch(GPU_NODES.path(name=node), {"spec": {"gpus": [sick]}})

    async def is_replaced():
        return await cloud.node_names() - {node}

    await eventually(is_replaced)


async def test_a_hand_written_claim_obeys_the_pool_and_the_pause(world, cloud):
    async def write(name, instance_type, cost, told):
        spec = {"pool": "burst", "nodeClass": "cloud", "instanceType": instance_type}
        claim = {"apiVersion": API_VERSION, "kind": "GPUNodeClaim", "metadata": {"name": name}}
        await world.kube.create(
            GPU_NODE_CLAIMS.path(), {**claim, "spec": {**spec, "costPerHour": cost}}
        )
        await cloud.told(name, told)

    await cloud.pause("true")
    await cloud.sell(ONE, TWO)
    await cloud.pool(maxNodes=1, maxCostPerHour="1.5")
    await cloud.rounds(2)
    await write("a", "one", "0", "must be the offer's")
    await write("b", "two", "1.8", "budget")
    await write("c", "one", "1", "paused")
    await write("d", "one", "1", "maximum")
    assert await cloud.items(NODE_CLAIMS) == []
    claims = await cloud.items(GPU_NODE_CLAIMS)
    assert [claim["metadata"]["finalizers"] for claim in claims] == [[FINALIZER]] * 4

    await cloud.pause(None)
    await cloud.has(READY, ("one", "Failed"), ("one", "Failed"), ("two", "Failed"))


async def test_a_launch_whose_offer_is_withdrawn_is_cancelled(world, cloud):
    await cloud.sell(ONE, faults={"one": "never-joins"})
    await cloud.pool()
    await world.create("a", HALF)
    await cloud.has(("one", "Launching"))
    await cloud.sell(TWO, faults={"one": "never-joins"})
    await cloud.has(("two", "Ready"))


async def test_a_pod_that_requests_disk_gets_an_offer_that_may_have_it(world, cloud):
    await cloud.sell(ONE | {"ephemeralStorage": "1Gi"}, TWO)
    await cloud.pool()
    needs_disk = {**container(), "resources": {"requests": {"ephemeral-storage": "2Gi"}}}
    await world.run("a", HALF, containers=[needs_disk])
    await cloud.has(("two", "Ready"))


async def test_a_cordoned_node_is_not_on_its_way(world, cloud):
    await cloud.sell(ONE)
    await cloud.pool(minNodes=1)
    await cloud.has(READY)
    (node,) = await cloud.node_names()
    await world.kube.patch(NODES.path(name=node), {"spec": {"unschedulable": True}})
    await cloud.rounds(2)
    assert (await world.run("a", HALF))["spec"]["nodeName"] != node


async def test_a_node_that_has_been_used_is_not_on_its_way(world, cloud):
    await cloud.sell(ONE)
    await cloud.pool()
    node = (await world.run("a", HALF))["spec"]["nodeName"]
    await cloud.has(READY)
    await cloud.rounds(2)
    await world.delete("a")
    taints = [{"key": "repair", "effect": "NoSchedule"}]
    await world.kube.patch(NODES.path(name=node), {"spec": {"taints": taints}})
    await cloud.rounds(2)
    assert (await world.run("b", HALF))["spec"]["nodeName"] != node

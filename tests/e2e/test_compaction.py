"""Bought nodes go when they are idle, and never from under a holder."""

import pytest

from gpuweave.shared.api.budget import BUDGETS
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.pool import GPU_POOLS
from gpuweave.shared.api.provisioning import GPU_NODE_CLAIMS
from tests.support.builders import machine, manifest
from tests.support.cloud import ONE, TWO
from tests.support.world import NOW, eventually

READY = ("one", "Ready")
KEEP = {"karpenter.sh/do-not-disrupt": "true"}


async def replica(world, name, vram, annotations=None, owner="ReplicaSet", **spec):
    pod = manifest(name, vram and {"vram-request": vram}, labels={"app": "web"}, **spec)
    reference = {"apiVersion": "apps/v1", "kind": owner, "name": "web", "uid": "web"}
    pod["metadata"]["ownerReferences"] = [{**reference, "controller": True}]
    pod["metadata"]["annotations"] |= annotations or {}
    await world.kube.create(PODS.path("default"), pod)
    return (await world.bound(name))["spec"]["nodeName"]


async def test_a_pool_keeps_its_minimum_and_its_warm_cards(world, cloud):
    await cloud.sell(ONE)
    await cloud.pool(idle_for="0s", minNodes=2, warmCards=1)
    await cloud.has(READY, READY)
    await world.run("a", {"share": "1"})
    await world.run("b", {"share": "1"})
    await cloud.has(READY, READY, READY)
    nodes = await cloud.node_names()
    await cloud.rounds(5)
    assert await cloud.node_names() == nodes

    await world.kube.delete(PODS.path("default"), NOW)
    await cloud.has(READY, READY)
    await cloud.rounds(5)
    assert len(await cloud.node_names()) == 2
    assert await cloud.node_names() < nodes


async def test_a_deleted_pool_gives_back_only_bought_nodes_that_nobody_needs(world, cloud):
    await cloud.sell(ONE)
    await cloud.pool(minNodes=5)
    await cloud.has(*[READY] * 5)
    ours, claimed, theirs, marked, daemon = sorted(await cloud.node_names())
    await world.add_nodes(machine("own", labels={"team": "burst"}))
    await replica(world, "ours", "4Gi", nodeSelector={"kubernetes.io/hostname": ours})
    claim = {"request": {"vram": "4Gi"}, "nodeSelector": {"kubernetes.io/hostname": claimed}}
    await world.ask("gpu.allocate", {"id": "job", **claim})
    await replica(world, "theirs", None, nodeName=theirs)
    await replica(world, "daemon", None, owner="DaemonSet", nodeName=daemon)
    await world.kube.patch(NODES.path(name=marked), {"metadata": {"annotations": KEEP}})

    await world.kube.delete(GPU_POOLS.path())
    await cloud.has(*[READY] * 4)
    await cloud.rounds(5)
    assert await cloud.node_names() == {"own", ours, claimed, theirs, marked}

    await world.kube.delete(PODS.path("default"), NOW)
    await world.ask("gpu.release", {"id": "job"})
    await cloud.has(READY)
    assert await cloud.node_names() == {"own", marked}


async def test_a_deleted_claim_keeps_its_node_until_the_holders_end(world, cloud):
    await cloud.sell(ONE)
    await cloud.pool()
    node = await replica(world, "a", "4Gi")
    await world.kube.delete(GPU_NODE_CLAIMS.path())
    await cloud.rounds(5)
    assert await cloud.node_names() == {node}

    await world.delete("a")
    await cloud.has()
    assert await cloud.node_names() == set()


@pytest.mark.parametrize("card_mib", [16384, 32768], ids=["busy-node", "light-node"])
async def test_room_that_is_split_over_cards_drains_nothing(world, cloud, card_mib):
    await cloud.sell(TWO)
    await cloud.pool()
    assert await replica(world, "b", "10Gi") == await replica(world, "c", "10Gi")
    await cloud.sell(TWO, ONE | {"vramMiB": card_mib})
    await replica(world, "a", "10Gi")
    await cloud.has(READY, ("two", "Ready"))
    nodes = await cloud.node_names()

    await cloud.pool(idle_for="0s", drain=True)
    await cloud.rounds()

    assert await world.leaving_now() == set()
    assert await cloud.node_names() == nodes
    assert await cloud.claims() == [READY, ("two", "Ready")]


@pytest.mark.parametrize("guard", ["budget", "mark"])
async def test_a_drain_waits_for_what_guards_a_pod(world, cloud, guard):
    await cloud.sell(ONE)
    await cloud.pool()
    await replica(world, "a", "4Gi", KEEP if guard == "mark" else None)
    await world.set_phase("a", "Running")
    if guard == "budget":
        spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}}
        await world.kube.create(
            BUDGETS.path("default"), {"metadata": {"name": "web"}, "spec": spec}
        )
    try:
        await world.add_nodes(machine("own"))
        await cloud.pool(idle_for="0s", drain=True)
        await cloud.rounds()
        assert (await world.leaving_now(), await cloud.claims()) == (set(), [READY])
    finally:
        await world.kube.delete(BUDGETS.path("default"))
    unmarked = {"metadata": {"annotations": dict.fromkeys(KEEP)}}
    await world.kube.patch(PODS.path("default", "a"), unmarked)

    await eventually(world.leaving_now)
    assert await replica(world, "a-again", "4Gi") == "own"
    assert await cloud.claims() == [("one", "Draining")]
    await world.delete("a")
    await cloud.has()
    assert await cloud.node_names() == {"own"}

"""Each pool's template chooses how its nodes are filled."""

from collections import Counter

import pytest

from gpuweave.sandbox.install import apply
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.pool import GPU_POOLS, TEMPLATES
from gpuweave.shared.kube.client import KubeRefusal
from tests.support.builders import machine
from tests.support.world import grant


async def put(world, kind, name, spec):
    title = {GPU_POOLS: "GPUPool", TEMPLATES: "SchedulingConfigTemplate"}[kind]
    item = {"apiVersion": API_VERSION, "kind": title, "metadata": {"name": name}, "spec": spec}
    await apply(world.kube, kind, item)


async def test_one_pool_spreads_while_the_rest_pack(world):
    await put(world, TEMPLATES, "apart", {"policy": "spread"})
    selector = {"matchLabels": {"team": "vision"}}
    await put(
        world, GPU_POOLS, "vision", {"nodeSelector": selector, "schedulingConfigTemplate": "apart"}
    )
    teams = ("vision", "speech")
    try:
        await world.add_nodes(*(machine(team, 4, labels={"team": team}) for team in teams))
        pods = [
            await world.run(f"{team}-{i}", {"share": "0.25"}, nodeSelector={"team": team})
            for team in teams
            for i in range(4)
        ]
    finally:
        await world.kube.delete(GPU_POOLS.path())
        await world.kube.delete(TEMPLATES.path())

    cards = {(pod["spec"]["nodeName"], grant(pod)[0]["uuid"]) for pod in pods}
    assert Counter(node for node, _ in cards) == {"vision": 4, "speech": 1}


async def test_an_unknown_policy_is_refused_with_the_choices(world):
    with pytest.raises(KubeRefusal, match="best-fit"):
        await put(world, TEMPLATES, "typo", {"policy": "binpack"})


async def test_a_pod_keeps_to_its_pool_whose_ratio_bounds_each_card(world):
    selector = {"matchLabels": {"team": "vision"}}
    spec = {"nodeSelector": selector, "oversubscription": {"vramPercent": 150}}
    wants = {"vram-request": "8Gi", "gpupool": "vision"}
    await put(world, GPU_POOLS, "vision", spec)
    try:
        await world.add_nodes(machine("ours", labels={"team": "vision"}), machine("other"))
        pods = [await world.run(name, wants) for name in "abc"]
        await world.create("d", wants)

        await world.waiting("d", "1 outside the pool vision, 1 short of GPU memory")
        assert {pod["spec"]["nodeName"] for pod in pods} == {"ours"}
    finally:
        await world.clear()
        await world.kube.delete(GPU_POOLS.path())

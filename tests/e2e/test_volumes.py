"""Claims, from the pod's creation to its bind. The real controller manager completes each binding;
the test stands in for the provisioner."""

import asyncio

import pytest

from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.storage import SELECTED_NODE, VOLUME_CLAIMS
from tests.support import storage as make
from tests.support.builders import GIB, machine
from tests.support.harness import sandbox_for_tests
from tests.support.storage import DRIVER, claim, mounts, storage_class, volume
from tests.support.world import eventually, world_on

SLICE = {"vram-request": "1Gi"}


@pytest.fixture(scope="module")
def full_sandbox(tmp_path_factory):
    with sandbox_for_tests(tmp_path_factory.mktemp("volumes")) as box:
        yield box


@pytest.fixture
async def world(full_sandbox):
    async with world_on(full_sandbox) as world:
        await world.add_nodes(machine("n1"), machine("n2"))
        await add(world, storage_class(), storage_class("fast", DRIVER))
        yield world
        await world.clear()
        for kind in reversed(make.KINDS.values()):
            path = kind.path("default" if kind in make.NAMESPACED else "")

            async def gone(path=path):
                await world.kube.delete(path)
                return not (await world.get(path))["items"]

            await eventually(gone)


async def add(world, *objects):
    for raw in objects:
        path = make.KINDS[raw["kind"]].path(raw["metadata"].get("namespace", ""))
        await world.kube.create(path, raw)


async def get_claim(world, name="data"):
    return await world.get(VOLUME_CLAIMS.path("default", name))


async def selected_node(world, name="data"):
    async def check():
        return (await get_claim(world, name))["metadata"].get("annotations", {}).get(SELECTED_NODE)

    return await eventually(check)


async def provision(world, node, name="data"):
    uid = (await get_claim(world, name))["metadata"]["uid"]
    reference = {"namespace": "default", "name": name, "uid": uid}
    await add(world, volume(f"pv-{name}", of="fast", on=node, claimRef=reference))


async def start_provisioning(world):
    await add(world, claim(of="fast"))
    await world.create("a", SLICE, volumes=mounts("data"))
    return await selected_node(world)


def node_of(pod):
    return pod["spec"].get("nodeName")


async def test_a_pod_waits_for_its_claim_and_then_for_a_volume(world):
    await world.create("a", SLICE, volumes=mounts("data"))
    await world.waiting("a", "claim data does not exist")
    await add(world, claim())
    await world.waiting("a", "no free volume of class local")

    await add(world, volume("disk", on="n2"))

    assert node_of(await world.bound("a")) == "n2"
    assert (await get_claim(world))["spec"]["volumeName"] == "disk"
    assert node_of(await world.run("b", SLICE, volumes=mounts("data"))) == "n2"


async def test_a_burst_takes_each_volume_once_and_on_its_node(world):
    await add(world, *(volume(f"n{i % 2 + 1}-{i}", on=f"n{i % 2 + 1}") for i in range(6)))
    await add(world, *(claim(f"p{i}") for i in range(8)))

    await asyncio.gather(*(world.create(f"p{i}", SLICE, volumes=mounts(f"p{i}")) for i in range(8)))

    async def six_bound():
        pods = [pod for pod in await world.pods() if node_of(pod)]
        return len(pods) == 6 and pods

    taken = set()
    for pod in await eventually(six_bound):
        name = (await get_claim(world, pod["metadata"]["name"]))["spec"]["volumeName"]
        assert name.startswith(node_of(pod))
        taken.add(name)
    assert len(taken) == 6
    await world.granted_mib(6 * GIB)


async def test_pods_with_one_claim_wait_for_its_volume_and_hold_up_no_others(world):
    node = await start_provisioning(world)
    await world.create("b", SLICE, volumes=mounts("data"))
    await world.run("plain", SLICE)
    await world.granted_mib(3 * GIB)
    assert not node_of(await world.pod("a"))

    await provision(world, node)

    assert [node_of(await world.bound(name)) for name in "ab"] == [node, node]


async def test_an_ephemeral_volume_is_provisioned(world):
    template = {"spec": claim(of="fast")["spec"]}
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}
    await world.create("a", SLICE, volumes=[scratch])
    await world.granted_mib(GIB)
    node = await selected_node(world, "a-scratch")

    await provision(world, node, "a-scratch")

    assert node_of(await world.bound("a")) == node


async def test_a_pod_goes_elsewhere_when_the_provisioner_gives_up(world):
    await add(world, make.csi_driver(), make.capacity("n1", 20))
    assert await start_provisioning(world) == "n1"

    await world.kube.delete(make.KINDS["CSIStorageCapacity"].path("default", "fast-n1"))
    await world.kube.patch(
        VOLUME_CLAIMS.path("default", "data"), {"metadata": {"annotations": {SELECTED_NODE: None}}}
    )
    await world.waiting("a", "class fast has room for 0 MiB")
    await world.granted_mib(0)
    await add(world, make.capacity("n2", 20))
    assert await selected_node(world) == "n2"
    await provision(world, "n2")

    assert node_of(await world.bound("a")) == "n2"


async def test_a_pod_follows_a_volume_that_was_made_for_another_node(world):
    (other,) = {"n1", "n2"} - {await start_provisioning(world)}

    await provision(world, other)

    assert node_of(await world.bound("a")) == other


async def test_a_new_leader_carries_on_with_the_same_node(world):
    node = await start_provisioning(world)

    await world.restart("gpu-allocator")
    await world.granted_mib(GIB)
    await provision(world, node)

    assert node_of(await world.bound("a")) == node


@pytest.mark.parametrize("gone", ["pod", "claim", "node"])
async def test_the_card_is_given_back_when_the_wait_has_lost_its_point(world, gone):
    node = await start_provisioning(world)
    await world.granted_mib(GIB)

    if gone == "pod":
        await world.delete("a")
    else:
        paths = {"claim": VOLUME_CLAIMS.path("default", "data"), "node": NODES.path(name=node)}
        await world.kube.delete(paths[gone])

    await world.granted_mib(0)


async def test_a_pod_waits_at_the_attach_limit_until_another_ends(world):
    await add(world, make.csi_node("n1", 1), claim("first", of="fast"), claim("second", of="fast"))
    await provision(world, "n1", "first")
    await provision(world, "n1", "second")
    await world.run("a", SLICE, volumes=mounts("first"))
    await world.create("b", SLICE, volumes=mounts("second"))
    await world.waiting("b", "requested 1 (claim second), attached 1 of 1")

    await world.delete("a")

    assert node_of(await world.bound("b")) == "n1"

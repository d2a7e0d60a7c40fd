"""The writes, against an API server with no controller: nothing is ever bound here."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from gpuweave.services.gpu_allocator.volumes import bind_volumes
from gpuweave.shared.api.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    VOLUME_CLAIMS,
    VOLUMES,
    Volume,
    VolumeClaim,
)
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.storage import storage_informers
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.volumes.needs import VolumeChoice
from tests.support import storage as make
from tests.support.builders import machine, stored_pod
from tests.support.world import eventually

CLAIM, VOLUME = VOLUME_CLAIMS.path("default", "data"), VOLUMES.path(name="disk")


class Scene:
    """One pod in flight. The cache moves only on `load`, and the lease lapses on request."""

    def __init__(self, kube):
        self.kube = kube
        self.cluster = Cluster(kube, "gpuweave-system")
        self.informers = storage_informers(kube, self.cluster.fleet.facts.storage, lambda: None)
        self.leading = asyncio.Event()
        self.leading.set()
        self.cluster.fleet.set_machine("n1", machine())

    async def load(self):
        for informer in self.informers:
            await informer.load()

    async def bind(self, volume, seconds=0.3):
        pod = self.cluster.pods.objects["default/p"] = stored_pod(volumes=make.mounts("data"))
        uid = self.cluster.fleet.facts.storage.claims["default/data"].metadata.uid
        holder = pod_holder(pod, "n1", (), (VolumeChoice("default/data", uid, volume),))
        self.cluster.fleet.add(holder)
        leadership = SimpleNamespace(held=self.leading.wait)
        await bind_volumes(self.kube, self.cluster, leadership, holder, seconds)

    async def stored(self):
        return await self.kube.get(CLAIM, VolumeClaim), await self.kube.get(VOLUME, Volume)


@pytest.fixture
async def scene(control_plane):
    async with await Kube.connect(control_plane.kubeconfig) as kube:
        await kube.create(VOLUME_CLAIMS.path("default"), make.claim())
        await kube.create(VOLUMES.path(), make.volume("disk"))
        await kube.patch(f"{VOLUME}/status", {"status": {"phase": "Available"}})
        scene = Scene(kube)
        await scene.load()
        yield scene
        await kube.delete(CLAIM)
        await kube.delete(VOLUME)


@pytest.mark.parametrize("volume", ["disk", ""], ids=["static", "provisioned"])
async def test_a_repeat_writes_nothing_more(scene, volume):
    before = await scene.stored()
    with pytest.raises(GpuweaveError, match=r"claim data is not bound after 0\.3 s"):
        await scene.bind(volume)

    async def written():
        return await scene.stored() != before

    await eventually(written)
    await scene.load()
    claim, disk = await scene.stored()
    if volume:
        assert disk.spec.claim_ref.uid == claim.metadata.uid
        assert BOUND_BY_CONTROLLER in disk.metadata.annotations
    assert claim.selected_node == (None if volume else "n1")

    with suppress(GpuweaveError):
        await scene.bind(volume)

    assert await scene.stored() == (claim, disk)


async def test_nothing_is_written_without_the_lease(scene):
    before = await scene.stored()
    scene.leading.clear()
    with pytest.raises(GpuweaveError):
        await scene.bind("disk")
    assert await scene.stored() == before


async def test_a_volume_that_another_took_first_is_left_to_it(scene):
    rival = {"namespace": "default", "name": "rival"}
    await scene.kube.patch(VOLUME, {"spec": {"claimRef": rival}})
    binding = asyncio.create_task(scene.bind("disk", 20))
    await asyncio.sleep(0.2)

    await scene.load()

    with pytest.raises(GpuweaveError, match="went to claim default/rival"):
        await binding
    assert (await scene.stored())[1].spec.claim_ref.name == "rival"


@pytest.mark.parametrize(
    ("annotations", "spec", "saying"),
    [
        ({SELECTED_NODE: None}, {}, "could not make a volume for claim data on n1"),
        ({SELECTED_NODE: "n2"}, {}, "claim data was sent to n2"),
        ({BIND_COMPLETED: "yes"}, {"volumeName": "disk"}, "In n2, so the pod cannot run on n1"),
    ],
    ids=["given-up", "sent-elsewhere", "out-of-reach"],
)
async def test_provisioning_that_goes_wrong_ends_the_wait(scene, annotations, spec, saying):
    binding = asyncio.create_task(scene.bind("", 20))

    async def selected():
        return (await scene.stored())[0].selected_node

    await eventually(selected)
    affinity = make.volume("disk", on="n2")["spec"]["nodeAffinity"]
    reference = {"namespace": "default", "name": "data"}
    await scene.kube.patch(VOLUME, {"spec": {"nodeAffinity": affinity, "claimRef": reference}})
    await scene.kube.patch(CLAIM, {"metadata": {"annotations": annotations}, "spec": spec})
    await scene.load()

    with pytest.raises(GpuweaveError, match=saying):
        await binding


async def test_the_wait_ends_when_the_holder_is_released(scene):
    binding = asyncio.create_task(scene.bind("", 20))
    await asyncio.sleep(0.2)
    assert not binding.done()

    scene.cluster.release("p")

    await binding

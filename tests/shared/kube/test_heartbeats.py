import asyncio
import time

import pytest

from gpuweave.shared.api.meta import ObjectMeta, timestamp
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.heartbeats import Heartbeats, lease_name, send_heartbeat
from gpuweave.shared.kube.lease import LEASES

NODE = ObjectMeta(name="n" * 253, uid="1")
PATH = LEASES.path("default", lease_name(NODE.name))


@pytest.fixture
async def kube(control_plane):
    async with await Kube.connect(control_plane.kubeconfig) as kube:
        await send_heartbeat(kube, "default", NODE, 600)
        yield kube
        await kube.delete(LEASES.path("default"))


async def renew(kube, skew, seconds=600):
    spec = {"renewTime": timestamp(time.time() + skew), "leaseDurationSeconds": seconds}
    await kube.patch(PATH, {"spec": spec})


async def test_an_agent_whose_clock_is_behind_lives_from_its_next_renewal(kube):
    changes = []
    beats = Heartbeats(kube, "default", changes.append)
    await renew(kube, -3600)
    await beats.informer.load()
    assert not beats.is_alive(NODE.name)
    for _ in range(2):
        await renew(kube, -3600)
        await beats.informer.load()
        assert beats.is_alive(NODE.name)
    assert changes == [NODE.name]
    await kube.delete(PATH)
    await beats.informer.load()
    assert not beats.is_alive(NODE.name)


async def test_an_agent_whose_clock_is_ahead_still_falls_silent(kube):
    changes = asyncio.Queue()
    beats = Heartbeats(kube, "default", lambda node: changes.put_nowait(beats.is_alive(node)))
    await renew(kube, 3600, seconds=1)
    await beats.informer.load()
    assert [await changes.get(), await changes.get()] == [True, False]

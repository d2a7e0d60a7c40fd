"""What must be true once the faults and the users have stopped."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from benchmarks import workload
from benchmarks.churn.clients import CLIENTS_OWNER
from benchmarks.churn.pods import AT_ONCE
from benchmarks.churn.users import Users
from benchmarks.faults.rig import Rig
from gpuweave.shared.api.gpu_node import GPU_NODES, GpuNode
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.client import NotFound
from gpuweave.shared.kube.listing import list_all

_PATIENCE_SECONDS = 100
_ROOM_FOR = 20
# Longer than the allocator waits before it tries a failed bind again.
_QUIET_SECONDS = 11


async def _until_none(find: Callable[[], Awaitable[list[str]]]) -> list[str]:
    """Gives what is still found when patience ends."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            found = await find()
        except BusError as error:
            found = [str(error)]
        if not found or time.monotonic() > deadline:
            return found
        await asyncio.sleep(0.5)


async def _holders(users: Users, subject: str, **request: str) -> list[str]:
    reply = await users.bus.call_raw(subject, msgspec.json.encode(request))
    return [f"{subject} still has {item}" for item in msgspec.json.decode(reply)["items"]]


async def settle(rig: Rig, users: Users) -> list[str]:
    """Returns once nothing has bound for a while, with any claims that outlived their leases."""
    await rig.until_whole()
    await users.census.informer.resync()
    await users.pods.make_room(_ROOM_FOR)
    # So that the checker has a pod which rightly waits.
    too_large = workload.pod(f"large-{users.census.binds}", {}, {"vram-request": "200Gi"})
    await workload.submit(users.kube, [too_large])
    left = await _until_none(lambda: _holders(users, "gpu.list", kind="claim"))
    binds = None
    while binds != users.census.binds:
        binds = users.census.binds
        await asyncio.sleep(_QUIET_SECONDS)
    return left


async def leaks(users: Users) -> list[str]:
    """Ends every pod. Then nothing may be held, and every card must take a whole-card pod."""
    kube, census = users.kube, users.census

    async def remove(key: str) -> None:
        with suppress(NotFound):
            await kube.delete(PODS.path(*key.split("/")), AT_ONCE)

    async def held() -> list[str]:
        found = [*await _holders(users, "gpu.list"), *await _holders(users, "ports.list")]
        for owner in (CLIENTS_OWNER, *users.tenants.owner_uids):
            found += await _holders(users, "counter.get", owner=owner)
        return found

    async def unbound() -> list[str]:
        missing = cards - len(census.since["bound"])
        return [f"{missing} of {cards} cards take no whole-card pod"] if missing else []

    await workload.each(list(census.pods), remove)
    await census.informer.resync()
    await users.tenants.collect_gpu_nodes()
    found = await _until_none(held)
    nodes = (await list_all(kube, GPU_NODES.path(), GpuNode)).items
    cards = sum(len(node.spec.gpus) for node in nodes)
    await workload.submit(
        kube, (workload.pod(f"whole-{n}", {}, {"share": "1"}) for n in range(cards))
    )
    return found + await _until_none(unbound)

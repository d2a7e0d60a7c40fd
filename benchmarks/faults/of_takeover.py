"""The allocator's leader is lost between hold and bind, and its Bindings arrive afterwards."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from aiohttp import web

from benchmarks.faults.of_calls import ruled
from benchmarks.faults.of_store import wipe_store
from benchmarks.faults.rig import REPLICAS, Rig
from benchmarks.proxy import Forward, is_binding
from gpuweave.sandbox.processes import replica_names

_PATIENCE_SECONDS = 30


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


@asynccontextmanager
async def _between_hold_and_bind(rig: Rig) -> AsyncIterator[str]:
    """Yields the leader, frozen. Its Bindings go on at the worst time: once its successor has
    decided, and just ahead of that one's first."""
    replicas = replica_names("gpu-allocator", REPLICAS)
    caught, succeeded = asyncio.Event(), asyncio.Event()

    async def keep_back(_: web.BaseRequest, forward: Forward) -> web.Response:
        caught.set()
        rig.effects["Bindings held back"] += 1
        await succeeded.wait()
        reply = await forward()
        rig.effects["held-back Bindings that landed"] += reply.status == HTTPStatus.CREATED
        return reply

    async def go_second(_: web.BaseRequest, forward: Forward) -> web.Response:
        succeeded.set()
        await asyncio.sleep(0.2)
        return await forward()

    async with rig.holding(*replicas):
        await rig.start(*replicas)
        leader = await rig.leader_of("gpu-allocator")
        (successor,) = set(replicas) - {leader}
        with ruled(rig.proxies[leader], (is_binding, keep_back)):
            try:
                await _wait(caught, _PATIENCE_SECONDS)
                await asyncio.sleep(0.5)
                with ruled(rig.proxies[successor], (is_binding, go_second)):
                    async with rig.frozen(leader):
                        yield leader
                        await _wait(succeeded, _PATIENCE_SECONDS)
            finally:
                succeeded.set()


async def kill_leader_before_bind(rig: Rig, _: random.Random) -> None:
    async with _between_hold_and_bind(rig) as leader:
        await rig.box.stop(leader, kill=True)


async def wipe_store_with_leader_frozen_before_bind(rig: Rig, dice: random.Random) -> None:
    async with _between_hold_and_bind(rig):
        await wipe_store(rig, dice)

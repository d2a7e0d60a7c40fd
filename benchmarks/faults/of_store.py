"""Faults of NATS and its store."""

import asyncio
import random
import shutil
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from benchmarks.faults.rig import Rig
from gpuweave.sandbox.folder import Folder
from gpuweave.sandbox.waiting import together


@asynccontextmanager
async def _down(rig: Rig, servers: Sequence[str], *, kill: bool = True) -> AsyncIterator[None]:
    async with rig.holding(*rig.box.nats_servers):
        await together(*(rig.box.stop(name, kill) for name in servers))
        yield
        await rig.start(*servers)


@asynccontextmanager
async def _emptied(rig: Rig, servers: Sequence[str]) -> AsyncIterator[None]:
    began = time.time()
    try:
        async with _down(rig, servers):
            began = time.time()
            for name in servers:
                shutil.rmtree(Folder(rig.box.directory).nats_store(name), ignore_errors=True)
            yield
    finally:
        if len(servers) == len(rig.box.nats_servers):
            rig.store_losses.append((began, time.time()))


async def restart_nats(rig: Rig, dice: random.Random) -> None:
    async with _down(rig, rig.box.nats_servers, kill=dice.random() < 0.5):
        await asyncio.sleep(dice.uniform(0, 1))


async def freeze_nats_server(rig: Rig, dice: random.Random) -> None:
    name = dice.choice(rig.box.nats_servers)
    async with rig.holding(name), rig.frozen(name):
        await asyncio.sleep(dice.uniform(1, 6))


async def wipe_nats_server(rig: Rig, dice: random.Random) -> None:
    async with _emptied(rig, [dice.choice(rig.box.nats_servers)]):
        await asyncio.sleep(dice.uniform(0, 1))


async def wipe_store(rig: Rig, dice: random.Random) -> None:
    async with _emptied(rig, rig.box.nats_servers):
        await asyncio.sleep(dice.uniform(0, 1))


async def roll_store_back(rig: Rig, dice: random.Random) -> None:
    """To a copy from a moment ago, or from an earlier fault of this kind."""
    servers, folder = rig.box.nats_servers, Folder(rig.box.directory)
    async with rig.holding(*servers), rig.frozen(*servers):
        await asyncio.sleep(0.05)  # A signal takes a moment to stop every thread.
        copy = rig.box.directory.parent / "store-copies" / str(len(rig.store_copies))
        for name in servers:
            shutil.copytree(folder.nats_store(name), copy / name)
        rig.store_copies.append(copy)
    await asyncio.sleep(dice.uniform(1, 2))
    older = dice.choice(rig.store_copies[-2:])
    async with _emptied(rig, servers):
        for name in servers:
            shutil.copytree(older / name, folder.nats_store(name))

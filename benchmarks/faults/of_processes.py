"""Faults of processes. The rig starts each again once the fault lets go of it."""

import asyncio
import random

from benchmarks.faults.rig import Rig

KEEPERS_OF_STATE = ("gpu-allocator", "pod-counter", "port-allocator")
PAST_THE_LEASE_SECONDS = 10


async def _end(rig: Rig, dice: random.Random, name: str, *, kill: bool = True) -> None:
    async with rig.holding(name):
        await rig.box.stop(name, kill)
        await asyncio.sleep(dice.uniform(0, 1))


async def kill_any_process(rig: Rig, dice: random.Random) -> None:
    await _end(rig, dice, dice.choice(rig.processes))


async def kill_leader(rig: Rig, dice: random.Random) -> None:
    await _end(rig, dice, await rig.leader_of(dice.choice(KEEPERS_OF_STATE)))


async def stop_leader(rig: Rig, dice: random.Random) -> None:
    await _end(rig, dice, await rig.leader_of(dice.choice(KEEPERS_OF_STATE)), kill=False)


async def freeze_leader(rig: Rig, dice: random.Random) -> None:
    name = await rig.leader_of(dice.choice(KEEPERS_OF_STATE))
    async with rig.holding(name), rig.frozen(name):
        await asyncio.sleep(PAST_THE_LEASE_SECONDS + dice.uniform(-1, 2))


async def restart_api_server(rig: Rig, dice: random.Random) -> None:
    await _end(rig, dice, "kube-apiserver", kill=dice.random() < 0.5)

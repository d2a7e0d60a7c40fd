"""Faults of processes. The rig starts each again once the fault lets go of it."""

import asyncio
import random

from benchmarks.faults.rig import Rig

KEEPERS_OF_STATE = ("gpu-allocator", "pod-counter", "port-allocator")
_PAST_THE_LEASE_SECONDS = 9


async def _end(rig: Rig, dice: random.Random, name: str, *, kill: bool = True) -> None:
    rig.effects["processes ended"] += await rig.box.stop(name, kill)
    await asyncio.sleep(dice.uniform(0, 1))


async def kill_any_process(rig: Rig, dice: random.Random) -> None:
    async with rig.holding(name := dice.choice(rig.processes)):
        await _end(rig, dice, name)


async def kill_leader(rig: Rig, dice: random.Random) -> None:
    async with rig.holding_leader(dice.choice(KEEPERS_OF_STATE)) as name:
        await _end(rig, dice, name)


async def stop_leader(rig: Rig, dice: random.Random) -> None:
    async with rig.holding_leader(dice.choice(KEEPERS_OF_STATE)) as name:
        await _end(rig, dice, name, kill=False)


async def freeze_leader(rig: Rig, dice: random.Random) -> None:
    async with rig.holding_leader(dice.choice(KEEPERS_OF_STATE)) as name, rig.frozen(name):
        await asyncio.sleep(_PAST_THE_LEASE_SECONDS + dice.uniform(0, 3))


async def restart_api_server(rig: Rig, dice: random.Random) -> None:
    async with rig.holding("kube-apiserver"):
        await _end(rig, dice, "kube-apiserver", kill=dice.random() < 0.5)

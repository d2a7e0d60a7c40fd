"""Faults on the way between a service and the API server."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from aiohttp import web

from benchmarks.faults.of_processes import KEEPERS_OF_STATE
from benchmarks.faults.rig import Rig
from benchmarks.proxy import Forward, Handle, Proxy, Rule, hang_up


@contextmanager
def ruled(proxy: Proxy, rule: Rule) -> Iterator[None]:
    proxy.rules.append(rule)
    try:
        yield
    finally:
        proxy.rules.remove(rule)


async def _some_proxy(rig: Rig, dice: random.Random) -> Proxy:
    """Mostly that of the process which binds."""
    if dice.random() < 0.2:
        return rig.proxies[dice.choice(list(rig.proxies))]
    service = "gpu-allocator" if dice.random() < 0.7 else dice.choice(KEEPERS_OF_STATE)
    return rig.proxies[await rig.leader_of(service)]


async def _spoil_calls(rig: Rig, dice: random.Random, handle: Handle) -> None:
    proxy, part, seconds = await _some_proxy(rig, dice), dice.uniform(0.1, 0.6), dice.uniform(1, 3)

    def is_hit(call: web.BaseRequest) -> bool:
        hit = "watch" not in call.query and dice.random() < part
        rig.effects["calls spoilt"] += hit
        return hit

    with ruled(proxy, (is_hit, handle)):
        await asyncio.sleep(seconds)


async def lose_replies(rig: Rig, dice: random.Random) -> None:
    async def lose(request: web.BaseRequest, forward: Forward) -> web.Response:
        await forward()
        return hang_up(request) if dice.random() < 0.5 else web.Response(status=504)

    await _spoil_calls(rig, dice, lose)


async def deliver_late(rig: Rig, dice: random.Random) -> None:
    """The caller sees a failure, and the call goes through after it."""

    async def deliver(request: web.BaseRequest, forward: Forward) -> web.Response:
        hang_up(request)
        await asyncio.sleep(dice.expovariate(3))
        return await forward()

    await _spoil_calls(rig, dice, deliver)


async def throttle(rig: Rig, dice: random.Random) -> None:
    async def refuse(_: web.BaseRequest, __: Forward) -> web.Response:
        return web.Response(status=HTTPStatus.TOO_MANY_REQUESTS, headers={"Retry-After": "1"})

    await _spoil_calls(rig, dice, refuse)


async def slow_replies(rig: Rig, dice: random.Random) -> None:
    async def dawdle(_: web.BaseRequest, forward: Forward) -> web.Response:
        reply = await forward()
        await asyncio.sleep(dice.expovariate(1))
        return reply

    await _spoil_calls(rig, dice, dawdle)


async def cut_watches(rig: Rig, dice: random.Random) -> None:
    (await _some_proxy(rig, dice)).cut_watches()


async def expire_watches(rig: Rig, dice: random.Random) -> None:
    (await _some_proxy(rig, dice)).expire_watches()


async def stall_watches(rig: Rig, dice: random.Random) -> None:
    """What they held back then comes late, or only through a new list."""
    proxy = await _some_proxy(rig, dice)
    proxy.watches_flow.clear()
    try:
        await asyncio.sleep(dice.uniform(0.5, 2))
        if dice.random() < 0.5:
            proxy.expire_watches()
    finally:
        proxy.watches_flow.set()

"""The allocator's calls to the API server are delayed, cut and lost."""

import asyncio
import json

import pytest
from aiohttp import web

from gpuweave.shared.api.pod import PODS
from tests.support.builders import GIB, machine
from tests.support.world import grant

WHOLE = {"vram-request": "16Gi"}


@pytest.mark.parametrize("recreated", [False, True], ids=["deleted", "deleted-and-made-again"])
async def test_a_delete_missed_by_the_watch_leaves_no_ghost(world, proxy, recreated):
    await world.add_nodes(machine())
    await world.run("web-0", WHOLE)
    gap_is_over = asyncio.Event()

    async def expired(request, forward):
        await gap_is_over.wait()
        proxy.rules.clear()
        return web.json_response({"type": "ERROR", "object": {"code": 410}}, dumps=_line)

    proxy.rules.append((lambda r: r.path == PODS.path() and "watch" in r.query, expired))
    proxy.cut_watches(PODS.path())
    await world.delete("web-0")
    if recreated:
        await world.create("web-0", {"vram-request": "4Gi"})
    gap_is_over.set()

    if recreated:
        assert grant(await world.bound("web-0"))[0]["vramMiB"] == 4 * GIB
    await world.granted_mib(4 * GIB if recreated else 0)


def _line(event):
    return json.dumps(event) + "\n"


async def test_a_pod_deleted_while_being_bound_leaves_nothing(world, proxy):
    await world.add_nodes(machine())
    arrived, let_go = proxy.hold_binding()
    await world.create("a", WHOLE)
    await arrived.wait()
    await world.delete("a")
    let_go.set()
    await world.create("b", WHOLE)

    await world.bound("b", seconds=5)
    assert [item["name"] for item in (await world.ask("gpu.list"))["items"]] == ["b"]


async def test_a_bind_whose_reply_is_lost_keeps_its_card(world, proxy):
    await world.add_nodes(machine())

    async def lose_reply(request, forward):
        await forward()
        return web.Response(status=504)

    proxy.on_binding(lose_reply)
    await world.run("a", WHOLE)
    await world.create("b", WHOLE)

    await world.waiting("b", "used 16384 of 16384 MiB")


async def test_a_bind_that_arrives_after_its_hold_was_given_up_cannot_land(world, proxy):
    await world.add_nodes(machine())
    delayed = []

    async def fail_but_keep(request, forward):
        if "/pods/a/" not in request.path:
            return await forward()
        delayed.append(forward)
        return web.Response(status=504)

    proxy.on_binding(fail_but_keep, times=1000)
    await world.create("a", WHOLE)
    await world.run("b", WHOLE)

    assert {(await forward()).status for forward in delayed} == {409}


async def test_a_refused_bind_is_reported_retried_and_blocks_nobody(world, proxy):
    await world.add_nodes(machine(cards=2))

    async def refuse(request, forward):
        return web.json_response({"message": "denied by a policy"}, status=403)

    proxy.rules.append((lambda r: r.path.endswith("/pods/a/binding"), refuse))
    await world.create("a", WHOLE)
    assert (await world.waiting("a", "denied by a policy"))["reason"] == "SchedulerError"
    await world.run("b", WHOLE)

    proxy.rules.clear()

    await world.bound("a")


async def test_an_edit_that_races_the_bind_only_delays_it(world, proxy):
    await world.add_nodes(machine())

    async def edit_first(request, forward):
        await world.kube.patch(PODS.path("default", "a"), {"metadata": {"labels": {"x": "y"}}})
        return await forward()

    proxy.on_binding(edit_first)

    assert (await world.run("a", WHOLE))["metadata"]["labels"] == {"x": "y"}
    await world.granted_mib(16 * GIB)

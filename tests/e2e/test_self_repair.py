"""The allocator's watch loses events, and its store is changed behind its back."""

import asyncio
import itertools
import json
import re
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from benchmarks.proxy import proxy_for
from gpuweave.services.gpu_allocator.records import BUCKET, node_key
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.bus.kv import ABSENT
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.events import EVENTS
from tests.support.builders import GIB, machine
from tests.support.world import eventually, grant

ALLOCATOR = "gpu-allocator"
WHOLE, QUARTER = {"share": "1"}, {"share": "0.25"}


class Faulty:
    """An allocator that audits often, and whose watch of pods can lose events or stand still."""

    def __init__(self, world):
        self.world = world
        self.loses = lambda type_, pod: False
        self.flowing = asyncio.Event()
        self.flowing.set()

    async def relay(self, request, _):
        query = dict(request.query)
        async with self.world.kube.open("GET", request.path, None, query, "", 200) as upstream:
            response = web.StreamResponse()
            await response.prepare(request)
            with suppress(ConnectionError):
                async for line in upstream.content:
                    event = json.loads(line)
                    await self.flowing.wait()
                    if not self.loses(event["type"], event["object"]):
                        await response.write(line)
            return response

    async def restart(self):
        environ = {"KUBECONFIG": str(self.proxy.kubeconfig), "GPUWEAVE_AUDIT_SECONDS": "0.05"}
        await self.world.restart(ALLOCATOR, environ=environ)

    async def counted(self, metric):
        url = self.world.sandbox.health_url(ALLOCATOR) + "/metrics"
        async with aiohttp.request("GET", url) as reply:
            found = re.findall(rf'\n{metric}{{\w+="(\w+)"}} (\S+)', await reply.text())
        return {label: float(value) for label, value in found if float(value)}

    async def audits(self, count=2):
        async def done():
            return (await self.counted("gpuweave_ledger_audits_total")).get("done", 0)

        async def passed():
            return await done() >= target

        target = await done() + count
        await eventually(passed)

    async def has_repaired(self, **expected):
        async def check():
            assert await self.counted("gpuweave_ledger_repairs_total") == expected
            return True

        await eventually(check)
        await self.audits()
        await check()

    async def told(self, kind, about):
        async def check():
            events = (await self.world.get(EVENTS.path("default")))["items"]
            ours = [e for e in events if e["reason"] == "LedgerRepaired" and kind in e["note"]]
            return about in {event["regarding"]["name"] for event in ours}

        await eventually(check)


@pytest.fixture
async def faulty(world, tmp_path):
    faulty = Faulty(world)
    async with proxy_for(world.sandbox.service_kubeconfig(ALLOCATOR), tmp_path) as faulty.proxy:
        faulty.proxy.rules.append(
            (lambda r: r.path == PODS.path() and "watch" in r.query, faulty.relay)
        )
        await faulty.restart()
        yield faulty
        await world.restart(ALLOCATOR)


async def set_grant(world, name, text):
    """As only the allocator may."""
    async with await Kube.connect(world.sandbox.service_kubeconfig(ALLOCATOR)) as kube:
        patch = {"metadata": {"annotations": {names.ALLOCATION: text}}}
        await kube.patch(PODS.path("default", name, "status"), patch)


async def stored(bucket, node):
    entry = await bucket.get(node_key(node))
    return entry and json.loads(entry.value)


async def test_churn_a_late_watch_and_a_bind_in_flight_are_no_faults(world, faulty):
    await world.add_nodes(machine("n1", 2), machine("n2", 2))

    async def churn(name):
        for _ in range(4):
            await world.run(name, QUARTER)
            await world.ask("gpu.allocate", {"id": name, "request": QUARTER})
            await world.delete(name)
            await world.ask("gpu.release", {"id": name})

    await asyncio.gather(*(churn(f"p{number}") for number in range(5)))
    await world.run("leaving", WHOLE)
    arrived, let_go = faulty.proxy.hold_binding()
    await world.create("slow", WHOLE)
    await arrived.wait()
    await faulty.audits()
    faulty.flowing.clear()
    let_go.set()
    await world.bound("slow")
    await world.delete("leaving")
    await faulty.audits()
    await world.granted_mib(32 * GIB)
    faulty.flowing.set()
    await world.granted_mib(16 * GIB)
    await faulty.has_repaired()

    async def in_small_pages_after_a_compaction(request, forward):
        if next(lists) == 0:
            return web.json_response({"message": "too old resource version"}, status=410)
        query = dict(request.query) | {"limit": "1"}
        return web.Response(body=await world.kube.call("GET", request.path, query=query))

    await world.run("second-page", QUARTER)
    lists = itertools.count()
    faulty.proxy.rules.append((lambda r: r.path == PODS.path(), in_small_pages_after_a_compaction))
    await faulty.has_repaired()
    async with world.bucket(ALLOCATOR, BUCKET) as bucket:
        before = await bucket.open()
        await faulty.audits()
        assert await bucket.open() == before
    await faulty.has_repaired()
    assert "failed" not in await faulty.counted("gpuweave_ledger_audits_total")


async def test_each_lost_event_and_each_wrong_key_is_repaired_and_reported(world, faulty):
    await world.add_nodes(machine(cards=2))
    await world.run("ghost", WHOLE)
    changed = await world.run("changed", QUARTER)
    await world.create("next", WHOLE)
    await world.waiting("next")

    async def lose(lost, name, change):
        faulty.loses = lambda type_, pod: (type_, pod["metadata"].get("name")) == (lost, name)
        await change
        # A later event takes the watch past the lost one.
        await world.kube.patch(PODS.path("default", "next"), {"metadata": {"labels": {"a": name}}})

    await lose("DELETED", "ghost", world.delete("ghost"))
    await world.bound("next")
    await faulty.has_repaired(**(repairs := {"ghost_share": 1}))
    await faulty.told("ghost_share", "ghost")

    larger = json.dumps([grant(changed)[0] | {"vramMiB": 6 * GIB}])
    await lose("MODIFIED", "changed", set_grant(world, "changed", larger))
    await world.granted_mib(22 * GIB)
    await lose("ADDED", "missed", world.create("missed", nodeName="n1"))
    await faulty.has_repaired(**(repairs := repairs | {"changed_grant": 1, "missed_pod": 1}))
    await lose("ADDED", "unseen", world.create("unseen", QUARTER, nodeSelector={"is": "nowhere"}))
    await world.waiting("unseen")
    await faulty.has_repaired(**(repairs := repairs | {"stale_pod": 1}))

    async with world.bucket(ALLOCATOR, BUCKET) as bucket:
        key = node_key("n1")
        right = await stored(bucket, "n1")
        await bucket.write(key, b"\xff", (await bucket.get(key)).revision)
        await faulty.has_repaired(**(repairs := repairs | {"altered_key": 1}))
        await bucket.remove(key, (await bucket.get(key)).revision)
        await faulty.has_repaired(**(repairs := repairs | {"missing_key": 1}))
        await bucket.write("node.gone", b"{}", ABSENT)
        await faulty.has_repaired(**repairs, stray_key=1)
        assert await bucket.keys() == [key]
        assert await stored(bucket, "n1") == right
    await faulty.told("altered_key", "n1")
    await faulty.told("stray_key", "unknown")


async def test_a_grant_that_cannot_be_read_closes_its_node_until_its_pod_is_gone(world, faulty):
    await world.add_nodes(machine(cards=2))
    await world.run("a", QUARTER)
    await set_grant(world, "a", '{"version": 2, "cards": ["GPU-n1-0"]}')
    await world.granted_mib(0)
    await world.create("b", QUARTER)
    await world.waiting("b", "the grant of pod default/a cannot be read")
    await faulty.has_repaired()

    await faulty.restart()
    await world.delete("a", {"gracePeriodSeconds": 600})
    await faulty.has_repaired()
    assert "nodeName" not in (await world.pod("b"))["spec"]
    assert (await world.ask("gpu.close", {"node": "n1", "closed": False}))["holders"] == 1

    await world.delete("a")
    await world.bound("b")

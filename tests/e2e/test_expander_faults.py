"""The expander's calls are held up, failed and lost, and it is killed."""

import asyncio
import json

import pytest
from aiohttp import web

from benchmarks.proxy import proxy_for
from gpuweave.sandbox.probes import wait_for_service
from gpuweave.shared.api.karpenter import NODE_CLAIMS
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.provisioning import GPU_NODE_CLAIMS
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.lease import LEASES
from tests.support.builders import machine
from tests.support.cloud import EXPANDER, ONE, QUICK, cloud_of, restart_expander
from tests.support.world import eventually

WHOLE = {"share": "1"}
READY = ("one", "Ready")


@pytest.fixture
async def faulty(world, tmp_path):
    """The cloud, and a proxy that the expander's calls go through."""
    async with proxy_for(world.sandbox.service_kubeconfig(EXPANDER), tmp_path) as proxy:
        await restart_expander(world.sandbox, through(proxy))
        try:
            async with cloud_of(world) as cloud:
                await cloud.sell(ONE)
                try:
                    yield cloud, proxy
                finally:
                    proxy.rules.clear()
        finally:
            await restart_expander(world.sandbox)


def through(proxy):
    return {**QUICK, "KUBECONFIG": str(proxy.kubeconfig)}


def is_a_step(request):
    return request.method != "GET" and "nodeclaims" in request.path


async def buy_and_give_back(world, cloud):
    await cloud.pool(idle_for="0s")
    await world.create("a", WHOLE)
    node = (await world.bound("a", seconds=60))["spec"]["nodeName"]
    await cloud.has(READY)
    assert len(await cloud.items(NODE_CLAIMS)) == 1
    await world.delete("a")

    async def is_gone():
        return not (await cloud.claims() or await cloud.items(NODE_CLAIMS))

    await eventually(is_gone, 60)
    assert await cloud.node_names() == set()
    # A closure that was left behind would keep the name known, and shut out its next bearer.
    with pytest.raises(BusError, match="no node"):
        await world.ask("gpu.close", {"node": node, "closed": False})


def note(made, request, reply):
    if request.method == "POST" and reply.status == 201:
        made.append(json.loads(reply.body)["kind"])


async def test_every_step_may_fail_and_then_lose_its_reply(world, faulty):
    cloud, proxy = faulty
    made, calls = [], 0

    async def spoil(request, forward):
        nonlocal calls
        calls += 1
        if calls % 2 == 0:
            note(made, request, await forward())
        return web.Response(status=504)

    proxy.rules.append((is_a_step, spoil))
    await buy_and_give_back(world, cloud)
    assert made == ["GPUNodeClaim", "NodeClaim"]


async def test_a_kill_after_each_step_buys_one_node_and_orphans_none(world, faulty):
    cloud, proxy = faulty
    made, steps, kills = [], asyncio.Queue(), 0

    async def stall(request, forward):
        reply, killed = await forward(), asyncio.Event()
        note(made, request, reply)
        if reply.status < 300 and b"idleSince" not in await request.read():
            steps.put_nowait(killed)
            await killed.wait()
        return reply

    async def kill_at_each():
        nonlocal kills
        while True:
            killed = await steps.get()
            await world.sandbox.stop(EXPANDER, kill=True)
            kills += 1
            killed.set()
            # Spares the successor the wait for the dead leader's Lease.
            lease = LEASES.path(SYSTEM_NAMESPACE, f"gpuweave-{EXPANDER}")
            await world.kube.patch(lease, {"spec": {"holderIdentity": ""}})
            await world.sandbox.start(EXPANDER, through(proxy))
            steps.task_done()

    proxy.rules.append((is_a_step, stall))
    async with asyncio.TaskGroup() as tasks:
        killer = tasks.create_task(kill_at_each())
        await buy_and_give_back(world, cloud)
        await steps.join()
        killer.cancel()
    await wait_for_service(world.sandbox.bus_access, EXPANDER)
    assert made == ["GPUNodeClaim", "NodeClaim"]
    assert kills >= 7


async def test_late_calls_neither_buy_twice_nor_take_a_node_from_a_pod(world, faulty):
    cloud, proxy = faulty
    late = []

    async def time_out(request, forward):
        proxy.rules.clear()
        late.append(forward)
        return web.Response(status=504)

    proxy.rules.append((lambda r: (r.method, r.path) == ("POST", GPU_NODE_CLAIMS.path()), time_out))
    await cloud.pool()
    node = (await world.run("first", WHOLE))["spec"]["nodeName"]
    assert (await late[0]()).status == 409

    async def holding(matches):
        """Returns once such a call has arrived, with the event that lets it go on."""
        arrived, go_on = asyncio.Event(), asyncio.Event()

        async def hold(request, forward):
            if matches(request, await request.read()):
                proxy.rules.clear()
                arrived.set()
                await go_on.wait()
            return await forward()

        proxy.rules.append((is_a_step, hold))
        await cloud.pool(idle_for="0s", maxNodes=1)
        await world.kube.delete(PODS.path("default"), {"gracePeriodSeconds": 0})
        await asyncio.wait_for(arrived.wait(), 20)
        return go_on

    # A bind between the look that found the node empty and its closing keeps the node.
    go_on = await holding(lambda _, body: b"Removing" in body)
    assert (await world.run("just-in-time", WHOLE))["spec"]["nodeName"] == node
    go_on.set()
    await cloud.told("gpuweave-1", "its cards have holders")
    await cloud.has(READY)
    assert await cloud.node_names() == {node}

    # After the closing, the pod goes elsewhere.
    go_on = await holding(lambda request, _: request.method == "DELETE")
    await world.create("too-late", WHOLE)
    await world.waiting("too-late", "closed")
    await world.add_nodes(machine("own"))
    assert (await world.bound("too-late"))["spec"]["nodeName"] == "own"
    go_on.set()
    await cloud.has()


async def test_it_watches_pods_only_while_a_pool_buys(world, faulty):
    cloud, proxy = faulty

    async def watches_pods():
        return PODS.path() in proxy.watched

    async def has_stopped():
        await world.create(f"p{len(await world.pods())}", WHOLE)
        return not await watches_pods()

    await world.create("a", WHOLE)
    await world.waiting("a")
    assert (await watches_pods(), await cloud.rounds_so_far()) == (False, 0)
    await cloud.pool(maxNodes=0)
    await eventually(watches_pods)
    await cloud.clear()
    await eventually(has_stopped)

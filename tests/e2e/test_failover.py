"""Leaders stop, die, freeze and are replaced, and the store is lost."""

import asyncio
import itertools
import json
import os
import signal
import time

import pytest
from aiohttp import web

from gpuweave.sandbox.install import apply
from gpuweave.sandbox.probes import wait_for_allocator, wait_for_service
from gpuweave.sandbox.processes import SERVICES, replica_names
from gpuweave.services.gpu_allocator.records import BUCKET, node_key
from gpuweave.services.webhook.holds import HANDOVER_SECONDS
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.kv import StoreUnavailable
from gpuweave.shared.bus.liveness import HARMLESS_SUBJECTS
from gpuweave.shared.kube.client import KubeRefusal
from gpuweave.shared.kube.lease import LEASES
from tests.support.builders import GIB, machine
from tests.support.harness import sandbox_for_tests
from tests.support.holds import holding_pod, name_of, port_of, slot_of, some_owner, submit
from tests.support.world import eventually, grant, world_on

LEADER, STANDBY = "gpu-allocator", "gpu-allocator-2"
WHOLE = {"share": "1"}
CLAIM = {"id": "job", "request": {"vram": "10Gi"}, "leaseSeconds": 600}
LEASED = {"leaseSeconds": 600}
PAUSE_SECONDS = 0.05


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with sandbox_for_tests(tmp_path_factory.mktemp("pair"), bare=True, replicas=2) as box:
        yield box


@pytest.fixture
async def world(pair):
    """LEADER leads. A test starts STANDBY if it needs one."""
    await pair.start(LEADER)
    await pair.stop(STANDBY)
    async with world_on(pair) as world:
        yield world


async def stored(world, node="n1"):
    try:
        async with world.written_bucket("gpu-allocator", BUCKET) as bucket:
            entry = await bucket.get(node_key(node))
    except StoreUnavailable:
        return None
    return entry and json.loads(entry.value)


async def overwrite(world, change, node="n1"):
    async with world.bucket("gpu-allocator", BUCKET) as bucket:
        entry = await bucket.get(node_key(node))
        await bucket.write(node_key(node), change(entry.value), entry.revision)


async def exited(world, name):
    async def check():
        return not await world.sandbox.is_running(name)

    await eventually(check)


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
async def test_a_new_leader_knows_what_the_old_one_granted(world, kill):
    await world.sandbox.start(STANDBY)
    await world.add_nodes(machine(cards=3))
    a = await world.run("a", WHOLE)
    claim = await world.ask("gpu.allocate", CLAIM)

    await world.sandbox.stop(LEADER, kill)
    await world.create("b", WHOLE)
    await world.create("c", WHOLE)

    b = await world.bound("b")
    await world.waiting("c", "short of GPU memory")
    assert len({grant(a)[0]["uuid"], grant(b)[0]["uuid"], claim["gpus"][0]["uuid"]}) == 3
    assert await world.ask("gpu.allocate", CLAIM) == claim
    assert ("gpuweave.io/fence" in b["metadata"]["annotations"]) == kill


async def test_a_frozen_leaders_binding_cannot_land_and_it_exits_on_waking(world, proxy):
    await world.sandbox.start(STANDBY)
    await world.add_nodes(machine())
    delayed = asyncio.Queue()

    async def freeze(request, forward):
        os.kill(world.sandbox.pid(LEADER), signal.SIGSTOP)
        delayed.put_nowait(forward)
        return web.Response(status=504)

    proxy.on_binding(freeze)
    await world.create("a", WHOLE)
    old_binding = await delayed.get()
    try:
        # The standby cannot give `a` the card, so only the fence can stop the old Binding.
        await world.kube.patch("/api/v1/nodes/n1", {"spec": {"unschedulable": True}})
        await world.wipe_store()
        await eventually(lambda: stored(world), seconds=30)
        await wait_for_allocator(world.sandbox.bus_access)
        assert (await old_binding()).status == 409
    finally:
        os.kill(world.sandbox.pid(LEADER), signal.SIGCONT)

    await exited(world, LEADER)
    await world.kube.patch("/api/v1/nodes/n1", {"spec": {"unschedulable": False}})
    await world.bound("a")


async def test_a_live_leader_rewrites_a_wiped_store(world):
    await world.add_nodes(machine(cards=2))
    a = await world.run("a", WHOLE)
    claim = await world.ask("gpu.allocate", CLAIM)

    await world.wipe_store()

    record = await eventually(lambda: stored(world))
    assert [hold["uid"] for hold in record["pods"]] == [a["metadata"]["uid"]]
    await world.restart(LEADER)
    assert (await world.ask("gpu.renew", {"id": "job"}))["gpus"] == claim["gpus"]


async def test_nothing_binds_while_the_store_is_away(world):
    await world.add_nodes(machine())
    await world.sandbox.stop("nats")
    await world.create("a", WHOLE)
    await asyncio.sleep(1)
    assert "nodeName" not in (await world.pod("a"))["spec"]

    await world.sandbox.start("nats")

    await world.bound("a")


async def test_with_leader_and_store_gone_pods_keep_their_cards_and_renewal_fails_clearly(world):
    await world.add_nodes(machine(cards=2))
    await world.run("a", WHOLE)
    await world.ask("gpu.allocate", CLAIM)

    await world.sandbox.stop(LEADER)
    await world.wipe_store()
    await world.restart(LEADER)

    await world.granted_mib(16 * GIB)
    with pytest.raises(BusError, match="lost with the store") as failure:
        await world.ask("gpu.renew", {"id": "job"})
    assert failure.value.code == "not_found"


async def test_a_bound_pod_wins_over_a_claim_in_a_store_that_was_rolled_back(world):
    await world.add_nodes(machine())
    await world.ask("gpu.allocate", CLAIM)
    old = json.dumps(await stored(world)).encode()
    await world.ask("gpu.release", {"id": "job"})
    await world.run("a", WHOLE)

    await world.sandbox.stop(LEADER)
    await overwrite(world, lambda _: old)
    await world.restart(LEADER)

    assert [item["name"] for item in (await world.ask("gpu.list"))["items"]] == ["a"]


@pytest.mark.parametrize(
    "value",
    [b"\xff not JSON", b'{"x":' + b"[" * 5000, b'{"version": 99, "term": 500}'],
    ids=["damaged", "too-deep", "newer-format"],
)
async def test_a_value_that_cannot_be_read_is_rebuilt_from_the_api(world, value):
    await world.add_nodes(machine())
    a = await world.run("a", WHOLE)

    await world.sandbox.stop(LEADER)
    await overwrite(world, lambda _: value)
    await world.restart(LEADER)

    assert [hold["uid"] for hold in (await stored(world))["pods"]] == [a["metadata"]["uid"]]


async def test_a_leader_that_meets_a_later_term_exits_without_binding(world):
    await world.add_nodes(machine(cards=2))
    await world.run("a", WHOLE)
    term = (await stored(world))["term"]
    await overwrite(world, lambda old: json.dumps(json.loads(old) | {"term": term + 7}).encode())

    await world.create("b", WHOLE)

    await exited(world, LEADER)
    assert "nodeName" not in (await world.pod("b"))["spec"]
    await world.sandbox.start(LEADER)
    await world.bound("b")
    assert (await stored(world))["term"] == term + 8


async def test_a_stored_claim_cannot_outlast_the_longest_lease(world):
    await world.add_nodes(machine())
    await world.ask("gpu.allocate", CLAIM)
    record = await stored(world)
    record["claims"][0]["expiresAt"] *= 1000

    await world.sandbox.stop(LEADER)
    await overwrite(world, lambda _: json.dumps(record).encode())
    await world.restart(LEADER)

    (item,) = (await world.ask("gpu.list"))["items"]
    assert item["expiresAt"] <= timestamp(time.time() + 3600)


async def test_one_crash_with_a_pod_that_cannot_be_fenced_and_two_half_bound_gangs(world, proxy):
    """Each case needs a crash, and a crash takes a whole lease."""
    await world.add_nodes(*(machine(name, 2, labels={"for": name}) for name in ("a", "b", "c")))
    stuck = asyncio.Queue()

    async def hang(request, forward):
        stuck.put_nowait(None)
        await asyncio.Event().wait()

    async def forbid(request, forward):
        return web.json_response({"message": "needs a team label"}, status=422)

    proxy.rules.append((lambda r: r.path.endswith("1/binding"), hang))
    for gang in "ab":
        for name in (f"{gang}0", f"{gang}1"):
            await world.create(
                name, WHOLE | {"gang": gang, "gang-size": 2}, nodeSelector={"for": gang}
            )
        await world.bound(f"{gang}0")
    await world.create("c1", WHOLE, nodeSelector={"for": "c"})
    for _ in range(3):
        await stuck.get()
    held = (await stored(world, "c"))["pods"][0]["gpus"]

    await world.sandbox.stop(LEADER, kill=True)
    proxy.rules[:] = [(lambda r: r.path.endswith("/c1/status"), forbid)]
    await world.create(
        "rival", WHOLE, nodeSelector={"for": "a"}, priorityClassName="high-but-patient"
    )
    for node in "bc":
        await world.kube.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})
    await world.sandbox.start(LEADER, {"KUBECONFIG": str(proxy.kubeconfig)})

    await world.bound("a1")
    await world.waiting("rival")
    await world.leaving({"b0"})
    assert grant(await world.bound("c1")) == held


async def test_a_new_leader_waits_out_one_whose_lease_was_deleted(world):
    await world.add_nodes(machine())
    await world.run("a", WHOLE)
    await world.sandbox.stop(LEADER)
    await world.kube.delete(LEASES.path(SYSTEM_NAMESPACE, "gpuweave-gpu-allocator"))

    await world.sandbox.start(LEADER)
    await asyncio.sleep(2)

    with pytest.raises(BusError, match="no service answers"):
        await world.ask("gpu.list")
    await wait_for_allocator(world.sandbox.bus_access)


async def ask_patiently(world, subject, body):
    """Between two leaders a client is told so at once. No request may go unanswered."""
    while True:
        try:
            return await world.ask(subject, body, timeout=30)
        except BusError as error:
            if error.code != "unavailable" and "is stopping" not in str(error):
                raise
        await asyncio.sleep(PAUSE_SECONDS)


async def admit(world, pod, refused):
    """A refusal is right only if the machine is so slow that the webhook's patience ran out."""
    while True:
        began = time.monotonic()
        try:
            return await submit(world, pod)
        except KubeRefusal as error:
            if "between leaders" not in str(error) or time.monotonic() - began < HANDOVER_SECONDS:
                raise
        refused.add(name_of(pod))


async def test_a_rolling_restart_under_load_loses_nothing(world):
    """Every replica of every service is replaced, as in an upgrade."""
    await world.sandbox.start(STANDBY)
    await world.add_nodes(*(machine(f"n{n}", 8, pods=1000) for n in range(10)))
    quota = {"apiVersion": names.API_VERSION, "kind": "GPUResourceQuota"}
    quota["metadata"] = {"name": "team", "namespace": "default"}
    await apply(world.kube, GPU_QUOTAS, quota | {"spec": {"total": {"gpus": "80"}}})
    owner, done, serial = some_owner(), asyncio.Event(), itertools.count()
    pods, claims, ports, slots, refused = {}, {}, {}, {}, set()

    async def make_pods():
        while not done.is_set():
            name = f"p{(number := next(serial))}"
            pod = holding_pod(name, owner=owner, replicas=10_000, port=True)
            # A request that is new each time, so that the quota service is asked.
            del pod["metadata"]["annotations"]["gpuweave.io/share"]
            pod["metadata"]["annotations"]["gpuweave.io/vram-request"] = f"{100 + number}Mi"
            pods[name] = await admit(world, pod, refused)
            if number % 2:
                await world.delete(name)
                del pods[name]
            await asyncio.sleep(PAUSE_SECONDS)

    async def claim(held, take, give_back, body):
        for number in itertools.count():
            name = f"c{number}"
            held[name] = await ask_patiently(world, take, LEASED | body | {"id": name})
            if number % 4:
                await ask_patiently(world, give_back, {"id": name})
                del held[name]
            if done.is_set():
                return
            await asyncio.sleep(PAUSE_SECONDS)

    async def roll(service):
        for replica in replica_names(service, 2):
            await world.sandbox.stop(replica)
            if service in HARMLESS_SUBJECTS:
                await wait_for_service(world.sandbox.bus_access, service)
            await world.sandbox.start(replica)

    count = {"owner": owner["uid"], "replicas": 10_000}
    async with asyncio.TaskGroup() as load:
        for _ in range(3):
            load.create_task(make_pods())
        load.create_task(claim(claims, "gpu.allocate", "gpu.release", {"request": {"vram": "1Gi"}}))
        load.create_task(claim(ports, "ports.allocate", "ports.release", {}))
        load.create_task(claim(slots, "counter.increase", "counter.decrease", count))
        await asyncio.gather(*map(roll, SERVICES))
        done.set()

    async def listed(subject, field, **body):
        found, cursor = {}, ""
        while True:
            page = await world.ask(subject, body | {"cursor": cursor})
            for item in page["items"]:
                name = item.get("name") or item["pod"] or item["id"]
                if item["kind"] == "admission" and name in refused:
                    continue  # What a refused attempt took, and could not give back, expires.
                assert item["kind"] == ("pod" if name in pods else "claim")
                found[name] = item[field]
            if not (cursor := page["next"]):
                return found

    bound = {name: await world.bound(name) for name in pods}
    nodes = {name: pod["spec"]["nodeName"] for name, pod in bound.items()}
    nodes |= {name: reply["node"] for name, reply in claims.items()}
    ports = {n: port_of(pod) for n, pod in pods.items()} | {n: r["port"] for n, r in ports.items()}
    slots = {n: slot_of(pod) for n, pod in pods.items()} | {n: r["slot"] for n, r in slots.items()}

    async def all_is_held():
        assert await listed("gpu.list", "node") == nodes
        assert await listed("ports.list", "port") == ports
        assert await listed("counter.get", "slot", owner=owner["uid"]) == slots
        return True

    await eventually(all_is_held)
    assert pods
    assert len(set(ports.values())) == len(ports)
    assert len(set(slots.values())) == len(slots)
    await world.kube.delete(GPU_QUOTAS.path("default"))

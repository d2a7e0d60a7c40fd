"""Every replica of every service is replaced, as in an upgrade, while work goes on."""

import asyncio
import itertools
import time

import pytest

from gpuweave.sandbox.install import apply
from gpuweave.sandbox.probes import wait_for_service
from gpuweave.sandbox.processes import SERVICES, replica_names
from gpuweave.services.webhook.holds import HANDOVER_SECONDS
from gpuweave.shared.api import names
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.liveness import HARMLESS_SUBJECTS
from gpuweave.shared.kube.client import KubeRefusal
from tests.support.builders import machine
from tests.support.harness import sandbox_for_tests
from tests.support.holds import holding_pod, name_of, port_of, slot_of, some_owner, submit
from tests.support.world import eventually, world_on

LEASED = {"leaseSeconds": 600}
PAUSE_SECONDS = 0.05


@pytest.fixture
async def world(tmp_path):
    with sandbox_for_tests(tmp_path, bare=True, replicas=2) as sandbox:
        async with world_on(sandbox) as world:
            yield world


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

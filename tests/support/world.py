"""Drives a sandbox as a user would: nodes, pods, the bus and the CLI."""

import asyncio
import json
import os
import shutil
import sys
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from gpuweave.sandbox.audit import audit
from gpuweave.sandbox.machines import add_machines
from gpuweave.sandbox.probes import wait_for_allocator
from gpuweave.shared.api import names
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.kv import Bucket, StoreUnavailable
from gpuweave.shared.kube.client import Conflict, Kube, NotFound
from tests.support.builders import manifest

NOW = {"gracePeriodSeconds": 0}
CLASSES = Kind("scheduling.k8s.io/v1", "priorityclasses")
_PRIORITIES = {
    "high": {"value": 100},
    "high-but-patient": {"value": 100, "preemptionPolicy": "Never"},
    "top": {"value": 1000},
}


async def eventually(check, seconds=20):
    """Repeats `check` until it returns something true without failing an assertion."""
    deadline = asyncio.get_running_loop().time() + seconds
    pause = 0.03
    while True:
        try:
            result = await check()
            assert result, f"{check.__qualname__} still gives {result!r} after {seconds} s"
            return result
        except AssertionError:
            if asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(pause)
        pause = min(pause * 1.1, 0.25)


def grant(pod):
    return json.loads(pod["metadata"]["annotations"][names.ALLOCATION])


def scheduled_condition(pod):
    return next((c for c in pod["status"].get("conditions", ()) if c["type"] == "PodScheduled"), {})


class Output(NamedTuple):
    status: int
    stdout: str
    stderr: str


class World:
    namespace = "default"

    def __init__(self, sandbox, kube, bus):
        self.sandbox = sandbox
        self.kube = kube
        self.bus = bus

    async def add_nodes(self, *machines):
        """Returns once the allocator has their cards."""
        expected = (await self.ask("gpu.usage"))["capacity"]["cards"]
        expected += sum(len(machine.cards) for machine in machines)
        await add_machines(self.kube, machines)

        async def seen():
            return (await self.ask("gpu.usage"))["capacity"]["cards"] == expected

        await eventually(seen)

    async def create(self, name, wants=None, *, dry_run=False, **spec):
        path, query = PODS.path(self.namespace), {"dryRun": "All"} if dry_run else None
        return json.loads(await self.kube.create(path, manifest(name, wants, **spec), query=query))

    async def run(self, name, wants=None, **spec):
        await self.create(name, wants, **spec)
        return await self.bound(name)

    async def get(self, path):
        return json.loads(await self.kube.call("GET", path))

    async def pod(self, name):
        return await self.get(PODS.path(self.namespace, name))

    async def pods(self):
        return (await self.get(PODS.path(self.namespace)))["items"]

    async def bound(self, name, seconds=20):
        async def check():
            pod = await self.pod(name)
            assert pod["spec"].get("nodeName"), f"{name} waits: {scheduled_condition(pod)}"
            return pod

        return await eventually(check, seconds)

    async def waiting(self, name, saying=""):
        """The pod's condition, once it is False and holds `saying`."""

        async def check():
            condition = scheduled_condition(await self.pod(name))
            assert condition.get("status") == "False"
            assert saying in condition["message"]
            return condition

        return await eventually(check)

    async def leaving_now(self):
        pods = await self.pods()
        return {p["metadata"]["name"] for p in pods if "deletionTimestamp" in p["metadata"]}

    async def leaving(self, names):
        async def check():
            assert await self.leaving_now() == names
            return True

        await eventually(check)

    async def set_phase(self, name, phase):
        await self.kube.patch(
            PODS.path(self.namespace, name, "status"), {"status": {"phase": phase}}
        )

    async def delete(self, name, options=NOW):
        await self.kube.delete(PODS.path(self.namespace, name), options)

    async def ask(self, subject, body=None, timeout=10):
        return json.loads(
            await self.bus.call_raw(subject, json.dumps(body or {}).encode(), timeout)
        )

    async def granted_mib(self, expected):
        async def check():
            assert (await self.ask("gpu.usage"))["used"]["vramMiB"] == expected
            return True

        await eventually(check)

    async def restart(self, name, *, kill=False, environ=None):
        await self.sandbox.stop(name, kill)
        await self.sandbox.start(name, environ)
        await wait_for_allocator(self.sandbox.bus_access)

    @asynccontextmanager
    async def bucket(self, service, name):
        """With the credentials of the service that owns it."""
        async with await Bus.connect(self.sandbox.service_bus_access(service), "test") as bus:
            yield Bucket(bus, name)

    @asynccontextmanager
    async def written_bucket(self, service, name):
        """For polling after a wipe: nats-server 2.9 crashes on a read of a half-made bucket."""
        async with self.bucket(service, name) as bucket:
            with bucket._translated():
                state = await bucket._state()
            if not state.last_seq:
                raise StoreUnavailable(f"nothing is written to {name} yet")
            yield bucket

    async def wipe_store(self):
        await self.sandbox.stop("nats", kill=True)
        shutil.rmtree(self.sandbox.directory / "nats")
        await self.sandbox.start("nats")

    async def cli(self, *arguments, **environ):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "gpuweave", *arguments),
            env={**os.environ, **self.sandbox.environ, **environ},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = await process.communicate()
        return Output(process.returncode, stdout.decode(), stderr.decode())

    async def clear(self):
        await wait_for_allocator(self.sandbox.bus_access)
        # Nodes first, so that nothing more binds.
        await self.kube.delete(NODES.path())
        await self.kube.delete(GPU_NODES.path())
        pods = (await self.get(PODS.path()))["items"]
        for namespace in {pod["metadata"]["namespace"] for pod in pods}:
            with suppress(NotFound):
                await self.kube.delete(PODS.path(namespace), NOW)
        while claims := (await self.ask("gpu.list", {"kind": "claim"}))["items"]:
            for claim in claims:
                await self.ask(
                    "gpu.release", {"id": claim["name"], "namespace": claim["namespace"]}
                )

        async def empty():
            usage = await self.ask("gpu.usage")
            return usage["capacity"]["cards"] == usage["used"]["holders"] == 0

        await eventually(empty)


@asynccontextmanager
async def world_on(sandbox):
    """Starts empty. On leaving, no card may be overfilled, and none may stay held."""
    async with (
        await Kube.connect(sandbox.kubeconfig) as kube,
        await Bus.connect(sandbox.bus_access, "test") as bus,
    ):
        for name, fields in _PRIORITIES.items():
            with suppress(Conflict):
                await kube.create(CLASSES.path(), {"metadata": {"name": name}, **fields})
        world = World(sandbox, kube, bus)
        await world.clear()
        try:
            yield world
            assert (await audit(kube)).faults == []
        finally:
            await world.clear()

"""A fresh control plane with a fleet, set up for gpuweave or for a peer."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp
from aiohttp import web

from benchmarks import dra, workload
from gpuweave.sandbox.cluster import ALL, Sandbox, running_sandbox
from gpuweave.sandbox.ports import HOST
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer

OURS, PEER, DRA = "gpuweave", "kube-scheduler", "kube-scheduler, DRA shares"

_OUR_ADMISSION = ("mutatingwebhookconfigurations", "validatingadmissionpolicybindings")


class Stage(NamedTuple):
    box: Sandbox
    kube: Kube
    scheduler: str
    """The process that binds."""

    def cpu_seconds(self) -> dict[str, float]:
        """Of every process, the benchmark's own too."""
        pids = {path.stem: int(path.read_text()) for path in self.box.directory.glob("run/*.pid")}
        pids["benchmark"] = os.getpid()
        return {name: workload.cpu_seconds(pid) for name, pid in sorted(pids.items())}


@asynccontextmanager
async def staged(contender: str, nodes: int) -> AsyncIterator[Stage]:
    """Each has a control plane of its own, so that none inherits another's garbage.

    gpuweave's scheduler is running, and a peer's is not yet.
    """
    machines = workload.fleet(nodes)
    with tempfile.TemporaryDirectory(prefix="gpuweave-bench-") as directory:
        async with (
            _trace_collector() as collector,
            running_sandbox(
                Path(directory),
                machines=machines,
                bare=True,
                services=ALL if contender == OURS else (),
                # The image has its bytecode compiled, so a checkout may keep its own.
                environ={"OTEL_EXPORTER_OTLP_ENDPOINT": collector, "PYTHONDONTWRITEBYTECODE": ""},
                flags=dra.FLAGS if contender == DRA else {},
            ) as box,
            await Kube.connect(box.kubeconfig) as kube,
        ):
            if contender != OURS:
                for plural in _OUR_ADMISSION:
                    await kube.delete(Kind("admissionregistration.k8s.io/v1", plural).path())
            if contender == PEER:
                await workload.each(machines, lambda machine: _advertise(kube, machine.name))
            if contender == DRA:
                await dra.publish_cards(kube, machines)
            yield Stage(box, kube, "gpu-allocator" if contender == OURS else PEER)


async def leader_among(box: Sandbox, replicas: Iterable[str]) -> str | None:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=1)) as http:
        for name in replicas:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with http.get(f"{box.health_url(name)}/metrics") as page:
                    if "\ngpuweave_leader 1" in await page.text():
                        return name
    return None


async def _advertise(kube: Kube, node: str) -> None:
    cards = {names.NATIVE_GPU: str(workload.CARDS_PER_NODE)}
    status = {"status": {"capacity": cards, "allocatable": cards}}
    await kube.patch(NODES.path(name=node, subresource="status"), status)


@asynccontextmanager
async def _trace_collector() -> AsyncIterator[str]:
    async def take(request: web.BaseRequest) -> web.Response:
        await request.read()
        return web.Response()

    runner = web.ServerRunner(web.Server(take, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, 0).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class _Spec(Record, frozen=True):
    node_name: str = ""


class _Pod(KubeObject, frozen=True):
    spec: _Spec


@asynccontextmanager
async def watching_binds(kube: Kube, on_bind: Callable[[str], None]) -> AsyncIterator[None]:
    """`on_bind` gets each pod's name."""

    def on_change(old: _Pod | None, new: _Pod | None) -> None:
        if old and new and new.spec.node_name and not old.spec.node_name:
            on_bind(new.metadata.name)

    informer = Informer(kube, PODS.path(), _Pod, on_change)
    watching = asyncio.create_task(informer.run())
    try:
        await informer.synced.wait()
        yield
    finally:
        watching.cancel()

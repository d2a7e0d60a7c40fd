"""The bind test: gpuweave and kube-scheduler take turns on the same standing backlog.

Run it as `python -m benchmarks.bind_rate`. docs/benchmarks.md has the method.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cyclopts
import uvloop

from benchmarks import workload
from benchmarks.workload import Object
from gpuweave.cli.output import say, table
from gpuweave.sandbox.audit import audit
from gpuweave.sandbox.cluster import Sandbox, running_sandbox
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import KubeObject, Record
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer

OURS, PEER = "gpu-allocator", "kube-scheduler"
_PATIENCE_SECONDS = 1800


class _Spec(Record, frozen=True):
    node_name: str = ""


class _Pod(KubeObject, frozen=True):
    spec: _Spec


class Run(NamedTuple):
    per_second: float
    first_bind_seconds: float
    scheduler_ms: float
    api_server_ms: float
    etcd_ms: float


async def measure(scheduler: str, nodes: int, pods: list[Object], to_bind: int) -> Run:
    """Each run has a control plane of its own, so that none inherits another's garbage."""
    machines = workload.fleet(nodes)
    services = ("webhook", OURS) if scheduler == OURS else ()
    with tempfile.TemporaryDirectory(prefix="gpuweave-bench-") as directory:
        async with (
            running_sandbox(
                Path(directory), machines=machines, bare=True, services=services
            ) as box,
            await Kube.connect(box.kubeconfig) as kube,
        ):
            if scheduler == OURS:
                await box.stop(OURS)
            else:
                await workload.each(machines, lambda machine: _advertise(kube, machine.name))
            await workload.submit(kube, pods)
            run = await _drain(box, kube, scheduler, to_bind)
            if faults := (await audit(kube)).faults:
                raise SystemExit(f"{scheduler} overfilled: {faults[:5]}")
            return run


async def _advertise(kube: Kube, node: str) -> None:
    cards = {names.NATIVE_GPU: str(workload.CARDS_PER_NODE)}
    status = {"status": {"capacity": cards, "allocatable": cards}}
    await kube.patch(NODES.path(name=node, subresource="status"), status)


async def _drain(box: Sandbox, kube: Kube, scheduler: str, to_bind: int) -> Run:
    bound = 0
    marks: list[tuple[float, ...]] = []
    done = asyncio.Event()

    def on_change(old: _Pod | None, new: _Pod | None) -> None:
        nonlocal bound
        if old and new and new.spec.node_name and not old.spec.node_name:
            bound += 1
            if bound in (1, to_bind):
                pids = map(box.pid, (scheduler, "kube-apiserver", "etcd"))
                marks.append((time.monotonic(), *map(workload.cpu_seconds, pids)))
            if bound == to_bind:
                done.set()

    informer = Informer(kube, PODS.path(), _Pod, on_change)
    watching = asyncio.create_task(informer.run())
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await informer.synced.wait()
            started = time.monotonic()
            await box.start(scheduler)
            await done.wait()
    finally:
        watching.cancel()
    seconds, *cpu = (last - first for first, last in zip(*marks, strict=True))
    return Run(
        (to_bind - 1) / seconds, marks[0][0] - started, *(1000 * used / to_bind for used in cpu)
    )


def main(*, nodes: int = 1000, pods: int = 5000, runs: int = 3) -> None:
    """Prints the median of each figure."""
    results: dict[str, list[Run]] = {OURS: [], PEER: []}
    for seed in range(runs):
        for scheduler, done in results.items():
            backlog = workload.mixed_pods(pods, seed, whole_native_cards=scheduler == PEER)
            done.append(uvloop.run(measure(scheduler, nodes, backlog, pods)))
            say(f"run {seed + 1}: {scheduler} binds {done[-1].per_second:.0f} pods a second")
    medians = {
        scheduler: Run(*map(statistics.median, zip(*done, strict=True)))
        for scheduler, done in results.items()
    }
    header = ("", "BINDS/S", "START TO FIRST BIND", "CPU MS/POD", "API SERVER", "ETCD")
    rows = [
        (
            name,
            f"{run.per_second:.0f}",
            f"{run.first_bind_seconds:.1f} s",
            *(f"{ms:.2f}" for ms in run[2:]),
        )
        for name, run in medians.items()
    ]
    print(table(header, rows))
    print(f"\nRatio: {medians[OURS].per_second / medians[PEER].per_second:.2f}")


if __name__ == "__main__":
    cyclopts.run(main)

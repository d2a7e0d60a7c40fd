"""The bind test: gpuweave and kube-scheduler take turns on the same standing backlog.

Run it as `python -m benchmarks.bind_rate`. docs/benchmarks.md has the method.
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import cyclopts
import uvloop

from benchmarks import workload
from benchmarks.workload import Object
from gpuweave.cli.output import say, table
from gpuweave.sandbox.audit import audit
from gpuweave.sandbox.cluster import ALL, Sandbox, running_sandbox
from gpuweave.sandbox.install import apply
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import KubeObject, Record
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer

OURS, PEER = "gpu-allocator", "kube-scheduler"
_PATIENCE_SECONDS = 1800

_QUOTA = {
    "apiVersion": names.API_VERSION,
    "kind": "GPUResourceQuota",
    "metadata": {"name": "ample", "namespace": workload.NAMESPACE},
    "spec": {
        "total": {"vram": "100Pi", "tflops": 10**8, "gpus": 10**6, "pods": 10**6},
        "single": {"vram": "1Ti", "tflops": 10**4, "gpuCount": 8},
    },
}

Scenario = Literal["plain", "anti-affinity", "spread", "unfit", "quota"]


class _Spec(Record, frozen=True):
    node_name: str = ""


class _Pod(KubeObject, frozen=True):
    spec: _Spec


class _Backlog(NamedTuple):
    scheduler: str
    pods: list[Object]
    older: Sequence[Object] = ()
    under_quota: bool = False


class Run(NamedTuple):
    per_second: float
    first_bind_seconds: float
    scheduler_ms: float
    api_server_ms: float
    etcd_ms: float


async def measure(backlog: _Backlog, nodes: int) -> Run:
    """Each run has a control plane of its own, so that none inherits another's garbage."""
    machines = workload.fleet(nodes)
    scheduler, pods, older, under_quota = backlog
    services = ALL if scheduler == OURS else ()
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
            if under_quota:
                await apply(kube, GPU_QUOTAS, _QUOTA)
            await workload.submit(kube, older)
            await workload.submit(kube, pods)
            run = await _drain(box, kube, scheduler, len(pods))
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


def _contenders(scenario: Scenario, pods: int, groups: int, seed: int) -> dict[str, _Backlog]:
    ours = workload.mixed_pods(pods, seed)
    if scenario == "unfit":
        behind = _Backlog(OURS, ours, workload.unfit_pods(pods))
        return {f"{OURS}, behind unfit pods": behind, OURS: _Backlog(OURS, ours)}
    if scenario == "quota":
        under = _Backlog(OURS, ours, under_quota=True)
        return {f"{OURS}, under a quota": under, OURS: _Backlog(OURS, ours)}
    theirs = workload.mixed_pods(pods, seed, whole_native_cards=True)
    if scenario != "plain":
        add_rule = workload.with_spread if scenario == "spread" else workload.with_anti_affinity
        ours, theirs = add_rule(ours, groups), add_rule(theirs, groups)
    return {OURS: _Backlog(OURS, ours), PEER: _Backlog(PEER, theirs)}


def main(
    *,
    scenario: Scenario = "plain",
    nodes: int = 1000,
    pods: int = 5000,
    groups: int = 100,
    runs: int = 3,
) -> None:
    """Prints the median of each figure, and the ratio of the first row's rate to the second's.

    Args:
        scenario: `anti-affinity` and `spread` put that rule on every pod, for both schedulers.
            `unfit` compares gpuweave with itself, behind as many older pods that cannot fit.
            So does `quota`, with every kind of limit set and none reached.
        groups: How many distinct selectors the rules have.
    """
    if groups < 1 or (scenario == "anti-affinity" and pods > groups * nodes):
        raise SystemExit("give more --groups: at least 1, and with anti-affinity pods / nodes")
    results: dict[str, list[Run]] = {}
    for seed in range(runs):
        for name, backlog in _contenders(scenario, pods, groups, seed).items():
            run = uvloop.run(measure(backlog, nodes))
            results.setdefault(name, []).append(run)
            say(f"run {seed + 1}: {name} binds {run.per_second:.0f} pods a second")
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
    first, second = medians.values()
    print(f"\nRatio: {first.per_second / second.per_second:.2f}")


if __name__ == "__main__":
    cyclopts.run(main)

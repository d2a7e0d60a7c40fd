"""How soon binding resumes after a fault, under a steady stream of pods.

python -m benchmarks.recovery [--runs 3] [--nodes 200] [--backlog 2000] [CASE ...]
"""

import argparse
import asyncio
import itertools
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import workload
from benchmarks.stage import leader_among, watching_binds
from gpuweave.sandbox.audit import audit
from gpuweave.sandbox.cluster import Sandbox, running_sandbox
from gpuweave.sandbox.folder import Folder
from gpuweave.sandbox.processes import replica_names
from gpuweave.sandbox.waiting import together
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.lease import LEASES

_ALLOCATORS = replica_names("gpu-allocator", 2)
_PODS_A_SECOND = 10
_LONG_OUTAGE_SECONDS = 10
_PATIENCE_SECONDS = 90


class Stream:
    """Small pods at a steady rate."""

    def __init__(self, box: Sandbox, kube: Kube) -> None:
        self.box = box
        self.kube = kube
        self._waiting: set[str] = set()
        self._made = 0
        self._newest_bound = -1
        self._bound = asyncio.Event()

    async def run(self) -> None:
        for number in itertools.count():
            self._made = number + 1
            self._waiting.add(name := f"stream-{number}")
            made = workload.pod(name, {"cpu": "10m"}, {"share": "0.1"})
            await asyncio.gather(
                self.kube.create(PODS.path(workload.NAMESPACE), made),
                asyncio.sleep(1 / _PODS_A_SECOND),
            )

    def on_bind(self, name: str) -> None:
        self._waiting.remove(name)
        self._newest_bound = max(self._newest_bound, int(name.removeprefix("stream-")))
        self._bound.set()

    async def resumed(self) -> float:
        """When a pod that is made from now on binds: no Binding under way can pass for that."""
        first = self._made
        await self._until(lambda: self._newest_bound >= first)
        return time.monotonic()

    async def caught_up(self) -> None:
        waiting = set(self._waiting)
        await self._until(lambda: waiting.isdisjoint(self._waiting))

    async def _until(self, condition: Callable[[], bool]) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not condition():
                self._bound.clear()
                await self._bound.wait()


async def _next_renewal(kube: Kube) -> None:
    read = partial(kube.call, "GET", LEASES.path(SYSTEM_NAMESPACE, "gpuweave-gpu-allocator"))
    before = await read()
    while await read() == before:  # noqa: ASYNC110
        await asyncio.sleep(0.02)


async def lose_leader(stream: Stream, *, kill: bool) -> float:
    """Timed from the signal. A kill comes at the worst moment, when the Lease is newest."""
    box = stream.box
    leader = await leader_among(box, _ALLOCATORS)
    if leader is None:
        raise RuntimeError("no allocator leads")
    if kill:
        await _next_renewal(stream.kube)
    began = time.monotonic()
    await box.stop(leader, kill)
    seconds = await stream.resumed() - began
    await box.start(leader)
    return seconds


async def lose_store(stream: Stream, *, outage: float) -> float:
    """Timed from the start of the servers' processes."""
    box = stream.box
    await together(*(box.stop(name, kill=True) for name in box.nats_servers))
    for name in box.nats_servers:
        shutil.rmtree(Folder(box.directory).nats_store(name))
    await asyncio.sleep(outage)
    began = time.monotonic()
    resumed, *_ = await asyncio.gather(stream.resumed(), *map(box.start, box.nats_servers))
    await box.wait_for_store()
    return resumed - began


class Case(NamedTuple):
    fault: Callable[[Stream], Awaitable[float]]
    goal: float
    nats_servers: int
    has_backlog: bool = False


_kill, _stop = partial(lose_leader, kill=True), partial(lose_leader, kill=False)
_short, _long = partial(lose_store, outage=0), partial(lose_store, outage=_LONG_OUTAGE_SECONDS)
# In the order of running. A backlog stays once it is there.
CASES = {
    "empty-1": Case(_short, 10, 1),
    "empty-1-long": Case(_long, 10, 1),
    "empty-3": Case(_short, 10, 3),
    "empty-3-long": Case(_long, 10, 3),
    "stop": Case(_stop, 2, 3),
    "kill": Case(_kill, 10, 3),
    "stop-backlog": Case(_stop, 2, 3, has_backlog=True),
    "kill-backlog": Case(_kill, 10, 3, has_backlog=True),
}


@asynccontextmanager
async def streaming(nodes: int, nats_servers: int) -> AsyncIterator[Stream]:
    with tempfile.TemporaryDirectory(prefix="gpuweave-bench-") as directory:
        async with (
            running_sandbox(
                Path(directory),
                machines=workload.fleet(nodes),
                bare=True,
                replicas=2,
                nats_servers=nats_servers,
                services=("webhook", "gpu-allocator"),
                environ={"PYTHONDONTWRITEBYTECODE": ""},
            ) as box,
            await Kube.connect(box.kubeconfig) as kube,
        ):
            stream = Stream(box, kube)
            async with watching_binds(kube, stream.on_bind), asyncio.TaskGroup() as tasks:
                making = tasks.create_task(stream.run())
                await stream.resumed()
                yield stream
                making.cancel()
            if faults := (await audit(kube)).faults:
                raise RuntimeError(f"the audit found: {faults}")


async def add_backlog(kube: Kube, count: int) -> None:
    """Returns once the allocator has told each pod why it waits."""
    await workload.submit(kube, workload.unfit_pods(count))
    query = {"fieldSelector": "spec.nodeName="}
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while (await kube.call("GET", PODS.path(), query=query)).count(b'"Unschedulable"') < count:  # noqa: ASYNC110
            await asyncio.sleep(1)


async def measure(names: list[str], runs: int, nodes: int, backlog: int) -> bool:
    """Says whether every goal was met."""
    print(f"Seconds until binding resumes: {nodes:,} nodes, {_PODS_A_SECOND} pods a second,")
    print(f"{runs} runs of each case, and a backlog of {backlog:,} pods where it says so.")
    print(f"{'case':14}{'median':>8}{'worst':>8}{'goal':>6}")
    all_met = True
    chosen = (name for name in CASES if name in names)
    for nats_servers, group in itertools.groupby(chosen, lambda name: CASES[name].nats_servers):
        async with streaming(nodes, nats_servers) as stream:
            has_backlog = False
            for name in group:
                case = CASES[name]
                if case.has_backlog and not has_backlog:
                    await add_backlog(stream.kube, backlog)
                    has_backlog = True
                times = []
                for _ in range(runs):
                    times.append(await case.fault(stream))
                    await stream.caught_up()
                figures = f"{statistics.median(times):8.2f}{max(times):8.2f}{case.goal:6}"
                print(f"{name:14}{figures}{'  missed' * (max(times) > case.goal)}", flush=True)
                all_met &= max(times) <= case.goal
    return all_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--backlog", type=int, default=2000)
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no case is called {min(unknown)!r}. There are: {', '.join(CASES)}")
    if min(options.runs, options.nodes) < 1:
        parser.error("--runs and --nodes must be 1 or more")
    cases = options.cases or list(CASES)
    sys.exit(not asyncio.run(measure(cases, options.runs, options.nodes, options.backlog)))


if __name__ == "__main__":
    main()

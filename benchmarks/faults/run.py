"""One run: users and faults together, a few pauses to settle, and then the verdict."""

import asyncio
import itertools
import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from benchmarks.churn.clients import CARDS
from benchmarks.churn.users import Users, users_of
from benchmarks.faults import checker
from benchmarks.faults.aftermath import leaks, settle
from benchmarks.faults.leased import broken_leases
from benchmarks.faults.plan import Fault, plan
from benchmarks.faults.rig import Rig, rigged
from benchmarks.faults.sabotage import Safeguard, environ_without
from benchmarks.workload import logged
from gpuweave.sandbox.waiting import together
from gpuweave.shared.api.meta import KubeObject, Record
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.lease import LEASES

_FAULTS_TO_A_PAUSE = 100
_ROUNDS_AT_ONCE = 2
_CROWDED_ROUNDS = 2
_STUCK_SECONDS = 120
_LAG_SECONDS = 10
_REPAIRED = "repaired "


@dataclass(frozen=True)
class Trial:
    seed: int
    faults: int
    binds: int
    only: list[str] = field(default_factory=list)
    without: Safeguard | None = None
    lease_seconds: int = 20
    """Of claims, and of holds that wait for their pods."""


@dataclass
class Outcome:
    faults: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)


class _LeaseSpec(Record, frozen=True):
    acquire_time: datetime | None = None


class _Lease(KubeObject, frozen=True):
    spec: _LeaseSpec


class _Run:
    def __init__(self, trial: Trial, rig: Rig, users: Users, say: Callable[[str], None]) -> None:
        self.outcome = Outcome()
        self.takeovers: defaultdict[str, set[float]] = defaultdict(set)
        self.settled: list[int] = []
        self._trial = trial
        self._rig = rig
        self._users = users
        self._say = say
        self._serial = itertools.count(1)

    def lease_changed(self, _: _Lease | None, lease: _Lease | None) -> None:
        if lease and lease.spec.acquire_time:
            service = lease.metadata.name.removeprefix("gpuweave-")
            self.takeovers[service].add(lease.spec.acquire_time.timestamp())

    async def all_storms(self, revision: Callable[[], Awaitable[int]]) -> None:
        trial, problems = self._trial, self.outcome.problems
        rounds = plan(trial.seed, trial.faults, trial.only)
        each = math.ceil(len(rounds) / math.ceil(trial.faults / _FAULTS_TO_A_PAUSE))
        for start in range(0, len(rounds), each):
            await self._storm(rounds[start : start + each])
            self._say("settling")
            problems += await settle(self._rig, self._users)
            self.settled.append(await revision())
        self._say("emptying the fleet")
        problems += await leaks(self._users)

    async def _storm(self, rounds: list[list[Fault]]) -> None:
        """Binds set the pace, so that each fault meets a system at work."""
        room = asyncio.Semaphore(_ROUNDS_AT_ONCE)
        begun = self.outcome.faults
        async with self._users.gate.opened(), asyncio.TaskGroup() as tasks:
            for done, faults in enumerate(rounds):
                # So that the pause judges many pods which have waited through faults.
                self._users.pods.crowd = len(rounds) - done <= _CROWDED_ROUNDS
                begun.update(fault.__name__ for fault in faults)
                await self._until_binds(self._trial.binds * begun.total() // self._trial.faults)
                await room.acquire()
                both = [self._strike(fault, next(self._serial)) for fault in faults]
                tasks.create_task(together(*both)).add_done_callback(lambda _: room.release())

    async def _strike(self, fault: Fault, number: int) -> None:
        self._say(f"fault {number}, at {self._users.census.binds:,} binds: {fault.__name__}")
        try:
            async with asyncio.timeout(2 * _STUCK_SECONDS):
                await fault(self._rig, random.Random(f"{self._trial.seed} fault {number}"))
        except (GpuweaveError, TimeoutError) as error:
            # A process that it starts may exit, of another fault. The rig starts that again.
            self._rig.effects["faults cut short"] += 1
            self._say(f"fault {number} was cut short: {error!r:.200}")

    async def _until_binds(self, count: int) -> None:
        census = self._users.census
        seen, seen_at = census.binds, time.monotonic()
        while census.binds < count:
            await asyncio.sleep(0.05)
            if census.binds > seen:
                seen, seen_at = census.binds, time.monotonic()
            elif time.monotonic() > seen_at + _STUCK_SECONDS:
                raise GpuweaveError(f"nothing has bound for {_STUCK_SECONDS} s")


async def run(trial: Trial, directory: Path, say: Callable[[str], None]) -> Outcome:
    environ = {
        "GPUWEAVE_ADMISSION_SECONDS": str(trial.lease_seconds),
        "GPUWEAVE_AUDIT_SECONDS": "10",
        # Few enough that each port is given many times over.
        "GPUWEAVE_CLUSTER_PORTS": "20000-20099",
        # Room that is kept for a starving pod would look like a pod that waits though it fits.
        "GPUWEAVE_KEEP_ROOM_SECONDS": "0.5",
        "PYTHONDONTWRITEBYTECODE": "",
        "GOGC": "400",
        **(environ_without(trial.without, directory) if trial.without else {}),
    }
    history = directory / "history"
    async with rigged(directory, environ) as rig:
        etcd = rig.box.health_url("etcd")

        revision = partial(checker.revision, etcd)
        async with (
            checker.recording(etcd, history),
            users_of(rig.box, trial.seed, trial.lease_seconds, revision) as users,
            asyncio.TaskGroup() as tasks,
        ):
            this = _Run(trial, rig, users, say)
            outcome = this.outcome
            leases = Informer(users.kube, LEASES.path(SYSTEM_NAMESPACE), _Lease, this.lease_changed)
            loops = (leases.run(), *map(rig.keep_running, rig.processes))
            running = list(map(tasks.create_task, loops))
            try:
                await this.all_storms(revision)
            except* GpuweaveError as errors:
                # The history so far may show why.
                outcome.problems += (f"the run ended early: {one}" for one in errors.exceptions)
            for task in running:
                task.cancel()
    tenures = users.clients.tenures
    claims = [
        checker.HeldClaim(
            t.id, t.namespace, **t.held, since=t.since.revision, until=t.until.revision
        )
        for t in tenures
        if t.offer is CARDS and t.until.time > t.since.time
    ]
    say("checking")
    verdict = checker.check(history, claims, this.settled, _LAG_SECONDS)
    repairs = list(logged(rig.box, rig.ours, _REPAIRED))
    outcome.problems += [
        *map(str, verdict.violations),
        *broken_leases(tenures, rig.store_losses, this.takeovers),
        *users.clients.odd_replies,
        *logged(rig.box, rig.ours, "Traceback"),
        # The faults spoil the store. Any other repair would hide a leak.
        *(line for line in repairs if "_key, " not in line),
    ]
    outcome.counts = {
        "binds": verdict.binds,
        "steps checked": verdict.steps,
        **verdict.exercised,
        "takeovers": sum(len(times) - 1 for times in this.takeovers.values()),
        **rig.effects,
        **Counter(f"bus leases from {tenure.offer.service}" for tenure in tenures),
        "bus leases lost": sum(tenure.lost_at is not None for tenure in tenures),
        **Counter(f"repairs of a {line.split(_REPAIRED)[1].split(',')[0]}" for line in repairs),
    }
    return outcome

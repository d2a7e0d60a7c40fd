"""One term of leading: the takeover, the work, and the hand-over."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress

from gpuweave.services.gpu_allocator.auditor import Auditor
from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.binder import Binder, Decision
from gpuweave.services.gpu_allocator.claims import Claims
from gpuweave.services.gpu_allocator.conditions import Conditions
from gpuweave.services.gpu_allocator.egpus import Egpus
from gpuweave.services.gpu_allocator.events import GrantEvents, PodEvent, PodEvents
from gpuweave.services.gpu_allocator.evictor import Evictor
from gpuweave.services.gpu_allocator.fence import fence_unbound_pods
from gpuweave.services.gpu_allocator.ledger import Ledger
from gpuweave.services.gpu_allocator.metrics import Metrics
from gpuweave.services.gpu_allocator.node_marks import NodeMarks
from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.services.gpu_allocator.planner import Planner
from gpuweave.services.gpu_allocator.queries import Queries
from gpuweave.services.gpu_allocator.records import BUCKET
from gpuweave.services.gpu_allocator.reservations import Reservations
from gpuweave.services.gpu_allocator.scheduler import Scheduler
from gpuweave.services.gpu_allocator.settings import AllocatorSettings
from gpuweave.services.gpu_allocator.starvation import Starvation
from gpuweave.services.gpu_allocator.torn_gangs import TornGangs
from gpuweave.shared.api import gpu_messages as messages
from gpuweave.shared.api.bus import Endpoint, Reply, Request
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.kv import Bucket
from gpuweave.shared.bus.server import BusServer
from gpuweave.shared.bus.turns import LONGEST_WAIT_SECONDS
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.report import Reporter
from gpuweave.shared.runner import Runtime
from gpuweave.shared.telemetry import traceparent_of

log = logging.getLogger(__name__)

_WRITES_BEHIND_PER_SECOND = 200
_BUSY_IN_FLIGHT = 32
_DRAIN_SECONDS = 3
_LONGEST_REST_SECONDS = 0.25


class Leader:
    def __init__(
        self,
        runtime: Runtime,
        settings: AllocatorSettings,
        bus: Bus,
        cluster: Cluster,
        backlog: Backlog,
        policy: PoolPolicies,
        leadership: Leadership,
        metrics: Metrics,
    ) -> None:
        kube = runtime.kube
        self._runtime = runtime
        self._cluster = cluster
        self._backlog = backlog
        self._leadership = leadership
        self._metrics = metrics
        bucket = Bucket(bus, BUCKET, settings.store_replicas)
        self._ledger = Ledger(bucket, cluster.fleet, leadership)
        self._binder = Binder(kube, cluster, self._ledger, leadership, self._bound, self._undone)
        pace = Pace(_WRITES_BEHIND_PER_SECOND, lambda: self._binder.in_flight > _BUSY_IN_FLIGHT)
        self._pod_events = PodEvents(kube, leadership, pace)
        self._grant_events = GrantEvents(bus)
        self._evictor = evictor = Evictor(kube, leadership, self._pod_events)
        self._reservations = kept = Reservations(cluster.fleet, backlog)
        self._starvation = Starvation(cluster.fleet, backlog, kept, settings.keep_room_seconds)
        self._torn_gangs = TornGangs(cluster.fleet, kept, evictor, settings.gang_bind_seconds)
        planner = Planner(cluster, backlog, policy, kept, self._starvation, evictor)
        self._scheduler = Scheduler(
            cluster, backlog, policy, planner, self._binder, runtime.tracer, settings.cdi_prefix
        )
        reporter = Reporter(cluster.fleet, policy)
        self._conditions = Conditions(
            kube, cluster, backlog, kept, reporter, leadership, self._pod_events, pace
        )
        self._queries = Queries(cluster, policy, backlog, kept)
        self._claims = Claims(cluster, policy, self._ledger, self._binder, self._grant_events)
        self._egpus = Egpus(kube, cluster, self._ledger, leadership, self._grant_events)
        self._node_marks = NodeMarks(kube, cluster.fleet, leadership, pace)
        self._auditor = Auditor(kube, cluster, self._ledger, leadership, metrics, pace)
        self._audit_seconds = settings.audit_seconds
        self._server = BusServer(
            bus, runtime.tracer, runtime.metrics, self._binds_first, leadership
        )

    async def take_over(self, clean: bool) -> None:
        """Shuts out every earlier leader, learns all that they did, and only then grants."""
        spawn = self._runtime.spawn
        term = self._leadership.term
        async with asyncio.TaskGroup() as meanwhile:
            # After a clean hand-over no old Binding can land, so the list need not wait.
            if clean:
                meanwhile.create_task(self._cluster.resync())
            records = await self._ledger.load()
            self._claims.restore(records)
            self._cluster.observers.append(self._ledger)
            spawn("ledger", self._ledger.run())
            await self._ledger.rewrite()
        unfenced = [] if clean else await fence_unbound_pods(self._runtime.kube)
        if not clean:
            await self._egpus.fence()
        # A later term in the store shows a leader that the Lease did not know.
        if not clean or self._leadership.term != term:
            await self._cluster.resync()
        self._claims.yield_to_pods(records)

        self._cluster.observers += [
            self._grant_events,
            self._egpus,
            self._evictor,
            self._reservations,
            self._starvation,
            self._node_marks,
        ]
        spawn("binder", self._binder.run())
        spawn("evictor", self._evictor.run())
        await asyncio.sleep(0)  # They must have started before they are given work.
        holds = {hold.uid: (record.node, hold.gpus) for record in records for hold in record.pods}
        for pod in unfenced:
            if pod.metadata.uid in holds:
                self._scheduler.resume(pod, *holds[pod.metadata.uid])
        await self._mend_gangs(clean, holds if records else None)
        spawn("EGPUs", self._egpus.run())
        spawn("claims", self._claims.run())
        spawn("scheduler", self._scheduler.run())
        spawn("reservations", self._reservations.run())
        spawn("starvation", self._starvation.run())
        spawn("torn gangs", self._torn_gangs.run())
        spawn("conditions", self._conditions.run())
        spawn("node marks", self._node_marks.run())
        spawn("pod events", self._pod_events.run())
        spawn("grant events", self._grant_events.run())
        spawn("auditor", self._auditor.run(self._audit_seconds))
        await self._serve_subjects()
        log.info("granting")

    async def wind_down(self) -> bool:
        """Says whether every bind has a known outcome, so that the next leader need fence none."""
        self._scheduler.stop()
        await self._server.drain(_DRAIN_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await self._binder.until_at_most(0)
                await self._ledger.flush()
                await self._grant_events.flush()
        return not (
            self._binder.in_flight or self._torn_gangs.deadlines or self._egpus.any_in_flight()
        )

    async def _mend_gangs(self, clean: bool, stored_holds: Container[str] | None) -> None:
        """Before any other grant. After a clean hand-over, a gang under size has only shrunk."""
        for gang in self._torn_gangs.half_bound():
            waiting = self._backlog.queue.members(gang)
            if not (waiting and self._scheduler.decide(waiting[0])) and not clean:
                self._torn_gangs.could_not_complete(gang, stored_holds)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await self._binder.until_at_most(0)

    async def _serve_subjects(self) -> None:
        claims, queries = self._claims, self._queries
        await self._serve(messages.ALLOCATE, claims.allocate)
        await self._serve(messages.RENEW, claims.renew)
        await self._serve(messages.RELEASE, claims.release)
        await self._serve(messages.CLOSE, claims.close)
        await self._serve(messages.LIST, queries.grants)
        await self._serve(messages.EXPLAIN, queries.explain)
        await self._serve(messages.PORTS, queries.ports)
        await self._serve(messages.USAGE, queries.usage)

    async def _serve(
        self, endpoint: Endpoint[Request, Reply], handler: Callable[[Request], Awaitable[Reply]]
    ) -> None:
        async def as_leader(request: Request) -> Reply:
            await self._leadership.held()
            return await handler(request)

        await self._server.serve(endpoint, as_leader)

    async def _binds_first(self, last_turn: float) -> None:
        """While pods bind, requests get a quarter of the time at most."""
        if last_turn and self._binder.in_flight:
            await asyncio.sleep(min(3 * last_turn, _LONGEST_REST_SECONDS))
        # Requests that began meanwhile would all run at once when the Lease is renewed.
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                await self._leadership.held()

    def _bound(self, decision: Decision, pod: Pod) -> None:
        holder = decision.holder
        self._metrics.binds.labels("bound").inc()
        self._grant_events.granted(holder, traceparent_of(decision.span))
        cards = "".join(f", {part.vram_mib} MiB of {part.uuid}" for part in holder.slices)
        note = f"Assigned {decision.key} to {holder.node}{cards}"
        self._pod_events.add(PodEvent(pod.metadata, False, "Scheduled", note))

    def _undone(self, decision: Decision, failure: GpuweaveError | None, torn: bool) -> None:
        self._metrics.binds.labels("undone").inc()
        self._backlog.retry(decision.key, decision.holder.id, failure)
        if failure is not None and not isinstance(failure, Conflict):
            # The retry may replace the pod's condition before anyone has seen it.
            pod = decision.holder.metadata
            self._pod_events.add(PodEvent(pod, True, "FailedBinding", str(failure)))
        if torn:
            self._torn_gangs.member_failed(decision.holder)

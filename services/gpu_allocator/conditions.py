"""Tells each waiting pod why it waits, behind the scheduler and only when the answer changes."""

import asyncio
import logging
import time

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.events import PodEvent, PodEvents
from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.services.gpu_allocator.queue import Group
from gpuweave.services.gpu_allocator.reasons import with_leaders_view
from gpuweave.services.gpu_allocator.reservations import Reservations
from gpuweave.shared.api.gpu_messages import ExplainReply
from gpuweave.shared.api.meta import Condition, timestamp
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.kube.client import STRATEGIC_PATCH, Conflict, Kube, KubeError, NotFound
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.report import Reporter

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_REFRESH_SECONDS = 5


class Conditions:
    def __init__(
        self,
        kube: Kube,
        cluster: Cluster,
        backlog: Backlog,
        reservations: Reservations,
        reporter: Reporter,
        leadership: Leadership,
        events: PodEvents,
        pace: Pace,
    ) -> None:
        self._kube = kube
        self._cluster = cluster
        self._backlog = backlog
        self._reservations = reservations
        self._reporter = reporter
        self._leadership = leadership
        self._events = events
        self._pace = pace
        self._last: tuple[tuple[Group, Demand, int], ExplainReply] | None = None

    async def run(self) -> None:
        """Pods that have no reason yet go before those whose figures may have moved."""
        backlog, unreported = self._backlog, self._backlog.unreported
        stale: list[str] = []
        failed: list[str] = []
        refreshed_at, refreshed_version = time.monotonic(), backlog.changes
        while True:
            if unreported:
                key = next(iter(unreported))
                del unreported[key]
            elif stale:
                key = stale.pop()
            else:
                await asyncio.sleep(_IDLE_SECONDS)
                stale, failed = failed, []
                due = time.monotonic() > refreshed_at + _REFRESH_SECONDS
                if due and backlog.changes != refreshed_version:
                    refreshed_at, refreshed_version = time.monotonic(), backlog.changes
                    stale += [entry.key for members in backlog.queue.parked() for entry in members]
                continue
            if not await self._report(key):
                failed.append(key)

    async def _report(self, key: str) -> bool:
        """Says whether the pod needs nothing more."""
        await self._leadership.held()
        pod = self._cluster.pods.objects.get(key)
        if pod is None or not pod.waits:
            return True
        started = time.monotonic()
        try:
            report = self._explain(pod)
        except Exception:
            log.exception("cannot explain why %s waits", key)
            await asyncio.sleep(9 * (time.monotonic() - started))
            return True
        # Explaining takes a tenth of the time at most.
        rest = 9 * (time.monotonic() - started)
        nominated = self._reservations.note(pod.metadata.uid)[1]
        old = pod.status.condition("PodScheduled")
        shown = (old.reason, old.message, pod.status.nominated_node_name) if old else None
        if report.reason is None or shown == (report.reason, report.summary, nominated):
            await asyncio.sleep(rest)
            return True
        try:
            await self._write(pod, report.reason, report.summary, nominated, old)
        except KubeError as error:
            if not isinstance(error, Conflict | NotFound):
                log.warning("cannot write the condition of %s: %s", key, error)
                await asyncio.sleep(_IDLE_SECONDS)
            return False
        finally:
            await self._pace.wait(at_least=rest)
        return True

    def _explain(self, pod: Pod) -> ExplainReply:
        """The members of a group mostly come in a row, and share one explanation."""
        backlog, uid = self._backlog, pod.metadata.uid
        waiting = backlog.queue.get(uid)
        if waiting is None:
            report = self._reporter.pod(pod)
        else:
            # A gang that is short of its size is explained as a whole, to every member alike.
            whole = self._last is not None and self._last[1].reason is Reason.GANG
            key = waiting.group, waiting.demand, backlog.changes
            if self._last is None or not (
                self._last[0] == key or (whole and self._last[0][::2] == key[::2])
            ):
                self._last = key, self._reporter.pod(pod)
            report = self._last[1]
        return with_leaders_view(report, uid, backlog, self._reservations)

    async def _write(
        self, pod: Pod, reason: Reason, message: str, nominated: str, old: Condition | None
    ) -> None:
        metadata = pod.metadata
        since = old.last_transition_time if old and old.status == "False" else None
        condition = Condition(
            type="PodScheduled",
            status="False",
            reason=reason,
            message=message,
            last_transition_time=since or timestamp(time.time()),
        )
        # Without the version, this could land after the bind and undo its condition.
        patch = {
            "metadata": {"resourceVersion": metadata.resource_version},
            "status": {"conditions": [condition], "nominatedNodeName": nominated or None},
        }
        path = PODS.path(metadata.namespace, metadata.name, "status")
        await self._kube.patch(path, patch, STRATEGIC_PATCH)
        self._events.add(PodEvent(metadata, True, "FailedScheduling", message))

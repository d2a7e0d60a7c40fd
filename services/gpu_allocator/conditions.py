"""Tells each waiting pod why it waits, behind the scheduler and only when the answer changes."""

import asyncio
import logging
import time

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.events import PodEvent, PodEvents
from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.shared.api.meta import Condition, timestamp
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.kube.client import STRATEGIC_PATCH, Conflict, Kube, KubeError, NotFound
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.explain import Explanation

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_REFRESH_SECONDS = 5


class Conditions:
    def __init__(
        self,
        kube: Kube,
        cluster: Cluster,
        backlog: Backlog,
        leadership: Leadership,
        events: PodEvents,
        pace: Pace,
    ) -> None:
        self._kube = kube
        self._cluster = cluster
        self._backlog = backlog
        self._leadership = leadership
        self._events = events
        self._pace = pace
        self._last_summary: tuple[Demand, int, str | None] | None = None

    async def run(self) -> None:
        """Pods that have no reason yet go before those whose figures may have moved."""
        fleet, unreported = self._cluster.fleet, self._backlog.unreported
        stale: list[str] = []
        failed: list[str] = []
        refreshed_at, refreshed_version = time.monotonic(), fleet.version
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
                if due and fleet.version != refreshed_version:
                    refreshed_at, refreshed_version = time.monotonic(), fleet.version
                    stale += [entry.key for entry in self._backlog.queue.parked()]
                continue
            if not await self._report(key):
                failed.append(key)

    async def _report(self, key: str) -> bool:
        """Says whether the pod needs nothing more."""
        await self._leadership.held()
        pod = self._cluster.pods.objects.get(key)
        explained = self._last_summary
        why = self._why(pod) if pod else None
        old = pod.status.condition("PodScheduled") if pod else None
        if pod is None or why is None or (old and (old.reason, old.message) == why):
            await (asyncio.sleep(0) if self._last_summary is explained else self._pace.wait())
            return True
        try:
            await self._write(pod, *why, old)
        except KubeError as error:
            if not isinstance(error, Conflict | NotFound):
                log.warning("cannot write the condition of %s: %s", key, error)
                await asyncio.sleep(_IDLE_SECONDS)
            return False
        finally:
            await self._pace.wait()
        return True

    def _why(self, pod: Pod) -> tuple[Reason, str] | None:
        waiting = self._backlog.queue.get(pod.metadata.uid)
        if waiting is None:
            return self._backlog.problems.get(pod.metadata.key)
        fleet, demand = self._cluster.fleet, waiting.demand
        if self._last_summary is None or self._last_summary[:2] != (demand, fleet.version):
            explanation = Explanation(fleet, demand)
            summary = None if explanation.fitting else explanation.summary()
            self._last_summary = demand, fleet.version, summary
        summary = self._last_summary[2]
        return None if summary is None else (Reason.UNSCHEDULABLE, summary)

    async def _write(self, pod: Pod, reason: Reason, message: str, old: Condition | None) -> None:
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
            "status": {"conditions": [condition]},
        }
        path = PODS.path(metadata.namespace, metadata.name, "status")
        await self._kube.patch(path, patch, STRATEGIC_PATCH)
        self._events.add(PodEvent(metadata, True, "FailedScheduling", message))

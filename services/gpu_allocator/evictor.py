"""Evicts pods through the Eviction API, which has the last word on disruption budgets."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from gpuweave.services.gpu_allocator.events import PodEvent, PodEvents
from gpuweave.shared.api.meta import Condition, timestamp
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import STRATEGIC_PATCH, Kube, KubeError
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.kube.eviction import evict
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.holder import Holder

log = logging.getLogger(__name__)

_SPARED_SECONDS = 10


class Evictor(Observer):
    def __init__(self, kube: Kube, leadership: Leadership, events: PodEvents) -> None:
        self.evicting: set[str] = set()
        """UIDs, until the watch shows that the pod is leaving."""
        self.spared: set[str] = set()
        """UIDs of pods that the API server has lately refused to evict."""
        self._kube = kube
        self._leadership = leadership
        self._events = events
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            await asyncio.Event().wait()

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        if old is not None and (new is None or new.leaving):
            self.evicting.discard(old.id)

    def evict(self, holders: Sequence[Holder], why: str, on_refusal: Callable[[], None]) -> None:
        """All of them or, as far as a dry run can tell, none."""
        victims = [h for h in holders if not h.leaving and h.id not in self.evicting]
        if victims:
            self.evicting.update(victim.id for victim in victims)
            self._tasks.create_task(self._evict_all(victims, why, on_refusal))

    async def _evict_all(
        self, victims: list[Holder], why: str, on_refusal: Callable[[], None]
    ) -> None:
        agreed = [True]
        if len(victims) > 1:
            agreed = await asyncio.gather(*(self._evict(v, dry_run=True) for v in victims))
        if all(agreed):
            agreed = await asyncio.gather(*(self._evict_and_mark(v, why) for v in victims))
        else:
            self.evicting -= {victim.id for victim in victims}
        if not all(agreed):
            refused = {victim.id for victim, ok in zip(victims, agreed, strict=True) if not ok}
            self.evicting -= refused
            self.spared |= refused
            on_refusal()
            await asyncio.sleep(_SPARED_SECONDS)
            self.spared -= refused
            on_refusal()

    async def _evict_and_mark(self, victim: Holder, why: str) -> bool:
        if not await self._evict(victim, dry_run=False):
            return False
        log.info("evicted %s/%s: %s", victim.namespace, victim.name, why)
        pod = victim.metadata
        self._events.add(PodEvent(pod, True, "Preempted", why))
        # The eviction has set the condition. This gives it the reason that Job policies expect.
        condition = Condition(
            "DisruptionTarget", "True", "PreemptionByScheduler", why, timestamp(time.time())
        )
        patch = {"metadata": {"uid": victim.id}, "status": {"conditions": [condition]}}
        with suppress(KubeError):
            await self._kube.patch(
                PODS.path(pod.namespace, pod.name, "status"), patch, STRATEGIC_PATCH
            )
        return True

    async def _evict(self, victim: Holder, *, dry_run: bool) -> bool:
        await self._leadership.held()
        try:
            await evict(self._kube, victim.metadata, dry_run=dry_run)
        except KubeError as error:
            log.info("cannot evict %s/%s: %s", victim.namespace, victim.name, error)
            return False
        return True

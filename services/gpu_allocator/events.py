"""Kubernetes Events and bus events, written behind. Both are best effort."""

import asyncio
import time
from collections import OrderedDict, deque
from typing import NamedTuple

from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.shared.api.gpu_messages import GRANTED_EVENT, RELEASED_EVENT
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.kube.events import EventWriter
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.usage import grant_of
from gpuweave.shared.telemetry import is_dropped

_MOST_QUEUED = 10_000
_LATEST_SECONDS = 120
_GATHER_SECONDS = 0.05


class PodEvent(NamedTuple):
    pod: ObjectMeta
    warning: bool
    reason: str
    note: str


class PodEvents:
    """A pod's newer event replaces its unwritten one of the same reason. Warnings go first."""

    def __init__(self, kube: Kube, leadership: Leadership, pace: Pace) -> None:
        self._writer = EventWriter(kube, "gpu-allocator", "Scheduling", "v1", "Pod")
        self._leadership = leadership
        self._pace = pace
        self._warnings: OrderedDict[tuple[str, str], tuple[PodEvent, float]] = OrderedDict()
        self._normal: OrderedDict[tuple[str, str], tuple[PodEvent, float]] = OrderedDict()
        self._queued = asyncio.Event()

    def add(self, event: PodEvent) -> None:
        queue = self._warnings if event.warning else self._normal
        # Without its labels and annotations, which would outweigh the event many times.
        pod = ObjectMeta(event.pod.name, event.pod.namespace, event.pod.uid)
        now = time.time()
        queue[pod.uid, event.reason] = event._replace(pod=pod), now
        while len(queue) > _MOST_QUEUED or next(iter(queue.values()))[1] < now - _LATEST_SECONDS:
            queue.popitem(last=False)
        self._queued.set()

    async def run(self) -> None:
        while True:
            await self._queued.wait()
            self._queued.clear()
            while queue := self._warnings or self._normal:
                _, (event, at) = queue.popitem(last=False)
                await self._leadership.held()
                await self._writer.write(
                    event.pod, event.reason, event.note, warning=event.warning, at=at
                )
                await self._pace.wait()


class GrantEvents(Observer):
    """Publishes each grant once it is final, and each release."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._queue: deque[tuple[str, Holder, str | None]] = deque(maxlen=_MOST_QUEUED)
        self._queued = asyncio.Event()

    def granted(self, holder: Holder, traceparent: str | None) -> None:
        self._add(GRANTED_EVENT, holder, traceparent)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        if old is not None and new is None:
            self._add(RELEASED_EVENT, old, None)

    async def run(self) -> None:
        while True:
            await self._queued.wait()
            self._queued.clear()
            await self.flush()
            # In a burst, many then share one write.
            await asyncio.sleep(_GATHER_SECONDS)

    async def flush(self) -> None:
        while self._queue:
            name, holder, traceparent = self._queue.popleft()
            await self._bus.publish(name, grant_of(holder), traceparent)

    def _add(self, name: str, holder: Holder, traceparent: str | None) -> None:
        if holder.slices:
            self._queue.append((name, holder, None if is_dropped(traceparent) else traceparent))
            self._queued.set()

"""Keeps each quota's status current, at a cost that does not grow with the rate of binds."""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec

from gpuweave.services.quota.status import NOTHING_USED, status_of, uncounted
from gpuweave.shared.api import names
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.gpu_messages import USAGE, ListRequest, Usage
from gpuweave.shared.api.quota import GPU_QUOTAS, GpuQuota, GpuQuotaStatus, raised_alert
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.events import listening
from gpuweave.shared.kube.client import Kube, KubeError
from gpuweave.shared.kube.events import EventWriter
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.kube.quotas import QuotaWatch
from gpuweave.shared.kube.status import replace_status

log = logging.getLogger(__name__)

_GRANT_EVENTS = "events.gpu.>"
# The allocator walks every holder to answer, so it is left alone for many times as long.
_REST_FACTOR = 50
_SHORTEST_REST, _LONGEST_REST = 0.5, 5.0
_IDLE_SECONDS = 20
_WRITES_PER_SECOND = 20
# Longer than a change of the allocator's leader takes.
_OUTAGE_SECONDS = 15


class _GrantEvent(msgspec.Struct):
    namespace: str


class Reporter:
    def __init__(self, kube: Kube, watches: Kube, bus: Bus) -> None:
        self._kube = kube
        self._bus = bus
        self._events = EventWriter(kube, "quota", "Counting", names.API_VERSION, "GPUResourceQuota")
        self._due = asyncio.Event()
        self._failing_since: float | None = None
        self.watch = QuotaWatch(watches, lambda _: self._due.set())
        bus.on_reconnect.append(self._due.set)

    async def run(self, leadership: Leadership) -> None:
        while True:
            self._due.clear()
            if not self.watch.namespaces:
                await self._due.wait()
                continue
            # Nobody listens during the rest, so of a burst only the first events are delivered.
            async with listening(self._bus, _GRANT_EVENTS, self._heard):
                started = time.monotonic()
                usage = await self._usage()
                rest = (time.monotonic() - started) * _REST_FACTOR
                await self._write_all(usage, leadership)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await self._due.wait()
            rest = min(max(rest, _SHORTEST_REST), _LONGEST_REST)
            await asyncio.sleep(max(0, started + rest - time.monotonic()))

    def _heard(self, body: bytes) -> None:
        with suppress(ValueError, RecursionError):
            if decode_json(body, _GrantEvent).namespace in self.watch.namespaces:
                self._due.set()

    async def _usage(self) -> dict[str, Usage] | None:
        """For each namespace that has a quota. None while the allocator does not answer."""
        usage = dict.fromkeys(self.watch.namespaces, NOTHING_USED)
        only = next(iter(usage)) if len(usage) == 1 else None
        try:
            async for page in self._bus.pages(USAGE, ListRequest(500, namespace=only)):
                usage |= {item.namespace: item for item in page.items if item.namespace in usage}
        except BusError as error:
            if self._failing_since is None:
                log.warning("cannot count, retrying: %s", error)
                self._failing_since = time.monotonic()
            self._due.set()
            return None
        self._failing_since = None
        return usage

    async def _write_all(self, usage: dict[str, Usage] | None, leadership: Leadership) -> None:
        if self._failing_since and time.monotonic() < self._failing_since + _OUTAGE_SECONDS:
            return
        for namespace in list(self.watch.namespaces if usage is None else usage):
            for quota in self.watch.of(namespace).quotas:
                status = status_of(quota, usage[namespace]) if usage else uncounted(quota)
                if status != quota.status:
                    await leadership.held()
                    await self._write(quota, status)
                    await asyncio.sleep(1 / _WRITES_PER_SECOND)

    async def _write(self, quota: GpuQuota, status: GpuQuotaStatus) -> None:
        try:
            written = await replace_status(self._kube, GPU_QUOTAS, quota.metadata, status)
        except KubeError as error:
            log.warning("cannot write the status of %s, retrying: %s", quota.metadata.key, error)
            self._due.set()
            return
        if written and (alert := raised_alert(status)) and not raised_alert(quota.status):
            await self._events.write(
                quota.metadata, "QuotaAlert", alert.message, warning=True, at=time.time()
            )

"""Keeps each GPUPool's status current, at a cost that does not grow with the rate of binds."""

import asyncio
import time

from gpuweave.services.controller.pool_status import Members, census, pool_status, warnings
from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.services.controller.view import FleetView
from gpuweave.shared.api.meta import Kind, KubeObject
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.pool import GPU_POOLS, TEMPLATES, GpuPool
from gpuweave.shared.api.pool_status import GpuPoolStatus
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.events import EventWriter
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.status import replace_status
from gpuweave.shared.placement.pools import Pools

_REST_SECONDS, _BUSY_REST_SECONDS = 1, 5


class PoolStatuses:
    def __init__(self, kube: Kube, watches: Kube, view: FleetView) -> None:
        self.reconciler = Reconciler(watches, GPU_POOLS, GpuPool, self._reconcile)
        self.templates = Informer(watches, TEMPLATES.path(), KubeObject, self._spec_changed)
        self._kube = kube
        self._view = view
        self._census: dict[str, Members] | None = None
        self._resting: asyncio.TimerHandle | None = None
        self.reconciler.listeners.append(self._spec_changed)
        view.on_machine.append(self._node_changed)
        view.on_holdings.append(self._node_changed)

    def _spec_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if not (old and new and old.metadata.generation == new.metadata.generation):
            self._recount()

    def _node_changed(self, node: str) -> None:
        if self._resting is None:
            rest = _BUSY_REST_SECONDS if self._view.is_busy else _REST_SECONDS
            self._resting = asyncio.get_running_loop().call_later(rest, self._rested)

    def _rested(self) -> None:
        self._resting = None
        self._recount()

    def _recount(self) -> None:
        self._census = None
        for name in self.reconciler.informer.objects:
            self.reconciler.requeue(name)

    async def _reconcile(self, pool: GpuPool) -> None:
        if self._census is None:
            self._census = census(self._view, Pools(self.reconciler.informer.objects, {}))
        status = pool_status(pool, self._census[pool.metadata.name], self.templates.objects)
        await report(self._kube, "GPUPool", GPU_POOLS, pool, pool.status, status)


async def report(
    kube: Kube,
    title: str,
    kind: Kind,
    item: KubeObject,
    before: GpuPoolStatus | None,
    status: GpuPoolStatus,
) -> None:
    """Writes a status that differs, and an event for each kind of trouble that is new."""
    if status != before and await replace_status(kube, kind, item.metadata, status):
        events = EventWriter(kube, "controller", "Reconciling", API_VERSION, title)
        known = {reason for reason, _ in warnings(before)}
        for reason, message in warnings(status):
            if reason not in known:
                await events.write(item.metadata, reason, message, warning=True, at=time.time())

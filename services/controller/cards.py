"""Writes the GPU objects behind: coalesced by node, at a bounded rate that yields to binds."""

import asyncio
import logging
from contextlib import suppress

from gpuweave.services.controller.card_status import card_statuses
from gpuweave.services.controller.reconciler import delete_as_seen
from gpuweave.services.controller.view import FleetView
from gpuweave.shared.api.gpu import GPUS, Gpu, GpuStatus
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.kube.client import JSON_PATCH, Conflict, Kube, KubeError, NotFound
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.lease import Leadership

log = logging.getLogger(__name__)

_WRITES_PER_SECOND, _BUSY_WRITES_PER_SECOND = 200, 1
_RETRY_SECONDS = 2


class Cards:
    def __init__(self, kube: Kube, watches: Kube, view: FleetView) -> None:
        self.informer = Informer(watches, GPUS.path(), Gpu, self._object_changed)
        self._kube = kube
        self._view = view
        self._names: dict[str, set[str]] = {}
        """Of the stored objects, by the node that they show."""
        self._urgent: dict[str, None] = {}
        """Nodes whose holders have changed, which must not wait for a whole fleet's creation."""
        self._due: dict[str, None] = {}
        self._woken = asyncio.Event()
        self._is_running = False
        view.on_machine.append(lambda node: self._queue(self._due, node))
        view.on_holdings.append(lambda node: self._queue(self._urgent, node))

    async def run(self, leadership: Leadership) -> None:
        self._is_running = True
        for node in (*self._view.machines, *self._names):
            self._queue(self._due, node)
        while True:
            await self._woken.wait()
            self._woken.clear()
            # In turns, so that neither queue starves the other.
            while queues := [queue for queue in (self._urgent, self._due) if queue]:
                for queue in queues:
                    node = next(iter(queue))
                    del queue[node]
                    try:
                        await self._show(node, leadership)
                    except KubeError as error:
                        log.warning("cannot write the GPUs of %s, retrying: %s", node, error)
                        self._queue(self._due, node)
                        await asyncio.sleep(_RETRY_SECONDS)
                await asyncio.sleep(0)

    def _queue(self, queue: dict[str, None], node: str) -> None:
        # Nothing would empty a standby's queues.
        if self._is_running:
            queue[node] = None
            self._woken.set()

    def _object_changed(self, old: Gpu | None, new: Gpu | None) -> None:
        if old:
            self._names[_node_of(old)].remove(old.metadata.name)
            if not self._names[_node_of(old)]:
                del self._names[_node_of(old)]
            self._queue(self._due, _node_of(old))
        if new:
            self._names.setdefault(_node_of(new), set()).add(new.metadata.name)
            self._queue(self._due, _node_of(new))

    def _wanted(self, node: str) -> dict[str, GpuStatus]:
        machine = self._view.machines.get(node)
        return card_statuses(machine, self._view.holdings(node)) if machine else {}

    async def _show(self, node: str, leadership: Leadership) -> None:
        wanted = self._wanted(node)
        for name in sorted({*wanted, *self._names.get(node, ())}):
            if self._differs(name, wanted.get(name)):
                rate = _BUSY_WRITES_PER_SECOND if self._view.is_busy else _WRITES_PER_SECOND
                await asyncio.sleep(1 / rate)
                await leadership.held()
                wanted = self._wanted(node)
                if self._differs(name, wanted.get(name)):
                    # The watch tells of whatever made the write miss.
                    with suppress(Conflict, NotFound):
                        await self._write(name, wanted.get(name))

    def _differs(self, name: str, status: GpuStatus | None) -> bool:
        stored = self.informer.objects.get(name)
        if status is None:
            return stored is not None and not stored.metadata.deletion_timestamp
        return stored is None or stored.status != status

    async def _write(self, name: str, status: GpuStatus | None) -> None:
        stored = self.informer.objects.get(name)
        if stored is None:
            body = {"apiVersion": API_VERSION, "kind": "GPU", "metadata": {"name": name}}
            await self._kube.create(GPUS.path(), {**body, "status": status})
        elif status is None:
            await delete_as_seen(self._kube, GPUS, stored.metadata)
        else:
            steps = [{"op": "add", "path": "/status", "value": status}]
            await self._kube.patch(GPUS.path(name=name), steps, JSON_PATCH)


def _node_of(gpu: Gpu) -> str:
    return gpu.status.node if gpu.status else ""

"""Deletes a GPUNode whose Node has gone."""

import time

from gpuweave.services.controller.reconciler import Reconciler, delete_as_seen
from gpuweave.services.controller.view import FleetView
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.node import NODES
from gpuweave.shared.kube.client import Kube

# A kubelet registers a deleted Node again, and a GPUNode may be written ahead of its Node.
_SEEN_TO_GO_SECONDS = 5
_NEVER_SEEN_SECONDS = 120


class GpuNodes:
    def __init__(self, kube: Kube, watches: Kube, view: FleetView) -> None:
        self.reconciler = Reconciler(watches, GPU_NODES, KubeObject, self._reconcile)
        self._kube = kube
        self._view = view
        self._deadlines: dict[str, float] = {}
        self.reconciler.listeners.append(self._gpu_node_changed)
        view.on_machine.append(self._machine_changed)

    def _gpu_node_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if old and new is None:
            self._deadlines.pop(old.metadata.name, None)

    def _machine_changed(self, name: str) -> None:
        if name in self._view.machines:
            self._deadlines.pop(name, None)
        elif name in self.reconciler.informer.objects:
            self._deadlines[name] = time.monotonic() + _SEEN_TO_GO_SECONDS
            self.reconciler.requeue(name)

    async def _reconcile(self, gpu_node: KubeObject) -> None:
        name, now = gpu_node.metadata.name, time.monotonic()
        if name in self._view.machines or gpu_node.metadata.deletion_timestamp:
            return
        if (wait := self._deadlines.setdefault(name, now + _NEVER_SEEN_SECONDS) - now) > 0:
            self.reconciler.requeue(name, wait)
        elif await self._kube.find(NODES.path(name=name), KubeObject) is None:
            await delete_as_seen(self._kube, GPU_NODES, gpu_node.metadata)
        else:
            self.reconciler.requeue(name, _NEVER_SEEN_SECONDS)

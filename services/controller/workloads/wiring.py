"""The watches and reconcilers of workloads and connections, and which change wakes which."""

from typing import Any

from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.services.controller.workloads import keeper, linker
from gpuweave.services.controller.workloads.clients import connect_client
from gpuweave.services.controller.workloads.pods import Member
from gpuweave.services.controller.workloads.roster import Roster
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.pool import GPU_POOLS, GpuPool
from gpuweave.shared.api.workload import CLIENT_LABEL, OWNER_LABEL, GpuConnection, GpuWorkload
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer


class WorkloadLoops:
    """It watches only the pods that are labelled as workers or clients."""

    def __init__(self, kube: Kube, watches: Kube) -> None:
        self._kube = kube
        self._roster = roster = Roster()
        workers = Informer(
            watches, PODS.path(), Member, self._worker_changed, {"labelSelector": OWNER_LABEL}
        )
        pools = Informer(watches, GPU_POOLS.path(), GpuPool, self._pool_changed)
        self._clients = Reconciler(
            watches, PODS, Member, self._connect, {"labelSelector": CLIENT_LABEL}
        )
        self._workloads = keeper.Keeper(kube, watches, roster).reconciler
        caches = linker.Caches(
            self._clients.informer.objects, self._workloads.informer.objects, pools.objects
        )
        self._connections = linker.Linker(kube, watches, roster, caches).reconciler

        self._clients.listeners.append(self._client_changed)
        self._workloads.listeners.append(self._workload_changed)
        self._connections.listeners += (roster.connection_changed, self._connection_changed)
        self.reconcilers: list[Reconciler[Any]] = [
            self._clients,
            self._workloads,
            self._connections,
        ]
        self.informers: list[Informer[Any]] = [workers, pools]

    async def _connect(self, client: Member) -> None:
        await connect_client(self._kube, self._connections.informer.objects, client)

    def _worker_changed(self, old: Member | None, new: Member | None) -> None:
        self._roster.worker_changed(old, new)
        for worker in filter(None, (old, new)):
            if (owner := worker.metadata.controller) is None:
                continue
            key = f"{worker.metadata.namespace}/{owner.name}"
            if owner.kind == linker.KIND:
                self._connections.requeue(key)
            elif owner.kind == keeper.KIND:
                self._workloads.requeue(key)
                if _offer(old) != _offer(new):
                    self._requeue_connections_of(key)

    def _workload_changed(self, old: GpuWorkload | None, new: GpuWorkload | None) -> None:
        if (workload := new or old) and not (old and new and old.spec == new.spec):
            self._requeue_connections_of(workload.metadata.key)

    def _pool_changed(self, old: GpuPool | None, new: GpuPool | None) -> None:
        if (old and old.spec.worker_image) != (new and new.spec.worker_image):
            for key, connection in self._connections.informer.objects.items():
                if connection.spec.remote:
                    self._connections.requeue(key)

    def _client_changed(self, old: Member | None, new: Member | None) -> None:
        if client := new or old:
            self._connections.requeue(client.metadata.key)

    def _connection_changed(self, old: GpuConnection | None, new: GpuConnection | None) -> None:
        if old and not new:
            self._clients.requeue(old.metadata.key)

    def _requeue_connections_of(self, workload_key: str) -> None:
        for key in self._roster.connections_of(workload_key):
            self._connections.requeue(key)


def _offer(worker: Member | None) -> tuple[str, str] | None:
    """All that a connection sees of a shared worker."""
    return (worker.owner_uid, worker.address) if worker and worker.ready else None

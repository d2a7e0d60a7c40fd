"""Gives each GPUCluster the pools that it declares, and touches no pool that it does not own."""

from contextlib import suppress
from http import HTTPStatus

from msgspec.structs import asdict

from gpuweave.services.controller.pool_status import READY, UPDATING, listed, sum_totals
from gpuweave.services.controller.pools import report
from gpuweave.services.controller.reconciler import Reconciler, delete_as_seen
from gpuweave.shared.api.gpu_cluster import GPU_CLUSTERS, DeclaredPool, GpuCluster, GpuClusterStatus
from gpuweave.shared.api.meta import KubeObject, OwnerReference
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.pool import GPU_POOLS, GpuPool
from gpuweave.shared.kube.client import JSON_PATCH, Conflict, Kube, KubeRefusal, NotFound
from gpuweave.shared.kube.conditions import condition

_KIND = "GPUCluster"
_REFUSED_SECONDS = 30

Problem = tuple[str, str]
"""A reason and a message."""


class Clusters:
    def __init__(self, kube: Kube, watches: Kube) -> None:
        self.clusters = Reconciler(watches, GPU_CLUSTERS, GpuCluster, self._reconcile)
        self.pools = Reconciler(watches, GPU_POOLS, GpuPool, self._collect)
        self._kube = kube
        self.clusters.listeners.append(self._cluster_changed)
        self.pools.listeners.append(self._pool_changed)

    def _cluster_changed(self, old: GpuCluster | None, new: GpuCluster | None) -> None:
        for name in self.pools.informer.objects if new is None else ():
            self.pools.requeue(name)

    def _pool_changed(self, old: GpuPool | None, new: GpuPool | None) -> None:
        for name in self.clusters.informer.objects:
            self.clusters.requeue(name)

    async def _collect(self, pool: GpuPool) -> None:
        """Deletes a pool whose cluster is gone, as the garbage collector does where it runs."""
        if (owner := _owner(pool)) is None:
            return
        cluster: KubeObject | None = self.clusters.informer.objects.get(owner.name)
        if cluster is None or cluster.metadata.uid != owner.uid:
            cluster = await self._kube.find(GPU_CLUSTERS.path(name=owner.name), KubeObject)
        if cluster is None or cluster.metadata.uid != owner.uid:
            await delete_as_seen(self._kube, GPU_POOLS, pool.metadata)

    async def _reconcile(self, cluster: GpuCluster) -> None:
        if cluster.metadata.deletion_timestamp:
            return
        declared = {pool.name: pool for pool in cluster.spec.pools}
        owned = []
        for pool in [p for p in self.pools.informer.objects.values() if _owns(cluster, p)]:
            if pool.metadata.name in declared:
                owned.append(pool)
            elif not pool.metadata.deletion_timestamp:
                await delete_as_seen(self._kube, GPU_POOLS, pool.metadata)
        problems = [
            found for pool in declared.values() if (found := await self._keep(cluster, pool))
        ]
        problems.sort(key=lambda problem: problem[0] == UPDATING)
        before = cluster.status.conditions if cluster.status else ()
        reason = problems[0][0] if problems else READY
        message = listed([text for _, text in problems])
        status = GpuClusterStatus(
            **asdict(sum_totals([pool.status for pool in owned if pool.status])),
            observed_generation=cluster.metadata.generation,
            conditions=(condition(before, READY, not problems, reason, message),),
            pools=len(owned),
        )
        await report(self._kube, _KIND, GPU_CLUSTERS, cluster, cluster.status, status)

    async def _keep(self, cluster: GpuCluster, declared: DeclaredPool) -> Problem | None:
        name = declared.name
        pool = self.pools.informer.objects.get(name)
        if pool and not _owns(cluster, pool):
            fix = "delete that pool, or declare another name"
            return "PoolNotOwned", f"a GPUPool {name} exists that this cluster does not own: {fix}"
        if pool is None or pool.spec != declared.spec:
            try:
                with suppress(Conflict, NotFound):
                    await self._write(cluster, declared, pool)
            except KubeRefusal as error:
                if error.status >= HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                self.clusters.requeue(cluster.metadata.key, _REFUSED_SECONDS)
                return "PoolRefused", f"the GPUPool {name} is refused: {error}"
        elif pool.status and pool.status.observed_generation == pool.metadata.generation:
            bad = (c for c in pool.status.conditions if (c.type, c.status) == (READY, "False"))
            return next((("PoolNotReady", f"{name}: {c.message}") for c in bad), None)
        return UPDATING, f"the GPUPool {name} is being updated"

    async def _write(
        self, cluster: GpuCluster, declared: DeclaredPool, pool: GpuPool | None
    ) -> None:
        if pool is None:
            owner = OwnerReference(
                _KIND, cluster.metadata.name, cluster.metadata.uid, True, API_VERSION
            )
            metadata = {"name": declared.name, "ownerReferences": [owner]}
            body = {"apiVersion": API_VERSION, "kind": "GPUPool", "metadata": metadata}
            await self._kube.create(GPU_POOLS.path(), {**body, "spec": declared.spec})
        else:
            version = pool.metadata.resource_version
            steps = [
                {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                {"op": "add", "path": "/spec", "value": declared.spec},
            ]
            await self._kube.patch(GPU_POOLS.path(name=declared.name), steps, JSON_PATCH)


def _owner(pool: GpuPool) -> OwnerReference | None:
    owner = pool.metadata.controller
    return owner if owner and (owner.api_version, owner.kind) == (API_VERSION, _KIND) else None


def _owns(cluster: GpuCluster, pool: GpuPool) -> bool:
    owner = _owner(pool)
    return owner is not None and owner.uid == cluster.metadata.uid

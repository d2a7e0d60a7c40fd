"""Binds or provisions the claims that wait for their first consumer.

Each step follows from the cache alone, and each write is conditional on the version that it was
decided from. So a repeat after a crash, or a second pod with the same claim, does no harm.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.storage import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    VOLUME_CLAIMS,
    VOLUMES,
    Volume,
    VolumeClaim,
)
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict, Kube, KubeRefusal
from gpuweave.shared.kube.cluster import Cluster, Observer
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.volumes.claims import affinity_shortfalls
from gpuweave.shared.placement.volumes.groups import Groups
from gpuweave.shared.placement.volumes.index import VolumeIndex
from gpuweave.shared.placement.volumes.needs import VolumeChoice

_PATIENCE_SECONDS = 600
_WRITES_AT_ONCE = 16


async def bind_volumes(
    kube: Kube,
    cluster: Cluster,
    leadership: Leadership,
    holder: Holder,
    seconds: float = _PATIENCE_SECONDS,
) -> None:
    """Returns once the holder's claims are bound, or it is released. Raises GpuweaveError."""
    wakers, progress = _Wakers.of(cluster), _Progress(cluster, holder)
    try:
        async with asyncio.timeout(seconds):
            while progress.wanted() and progress.review():
                if progress.writes:
                    async with wakers.writing:
                        await leadership.held()
                        if progress.wanted():
                            await progress.send(kube, progress.writes[0])
                else:
                    with wakers.on(progress.awaited) as changed:
                        await changed.wait()
    except TimeoutError:
        raise GpuweaveError(
            f"claim {', '.join(progress.unbound)} is not bound after {seconds:g} s. "
            f"See its events: kubectl describe pvc -n {holder.namespace}"
        ) from None


class _Write(NamedTuple):
    choice: VolumeChoice
    path: str
    version: str
    annotations: dict[str, str]
    rest: dict[str, Any]


class _Progress:
    def __init__(self, cluster: Cluster, holder: Holder) -> None:
        self.unbound: list[str] = []
        self.writes: list[_Write] = []
        self.awaited: set[str] = set()
        self._cluster = cluster
        self._storage = cluster.fleet.facts.storage
        self._holder = holder
        self._tried: dict[VolumeChoice, str] = {}
        """The version that a write was sent for. Until the cache moves on, it is out of date."""
        self._made: set[VolumeChoice] = set()

    def wanted(self) -> bool:
        holder = self._holder
        pod = self._cluster.pods.objects.get(f"{holder.namespace}/{holder.name}")
        return self._cluster.fleet.holders.get(holder.id) is holder and bool(pod and pod.waits)

    def review(self) -> bool:
        """Says whether any claim is still unbound."""
        holder = self._holder
        self.unbound, self.writes, self.awaited = [], [], {holder.id, holder.node}
        if self._cluster.fleet.nodes[holder.node].machine is None:
            raise GpuweaveError(f"node {holder.node} went away while the pod's claims were unbound")
        for choice in holder.volume_choices:
            name = choice.claim.partition("/")[2]
            claim = self._storage.claims.get(choice.claim)
            if not claim or claim.metadata.uid != choice.claim_uid:
                raise GpuweaveError(f"claim {name} was deleted before it was bound")
            if claim.metadata.deletion_timestamp:
                raise GpuweaveError(f"claim {name} is being deleted")
            self.awaited |= {choice.claim, choice.volume, claim.spec.volume_name}
            volume = self._storage.volumes.get(claim.spec.volume_name)
            # Both watches must show it: after the bind, only the volume itself says it is taken.
            if claim.bound and volume and volume.spec.claim_ref:
                self._check_result(name, volume)
                continue
            self.unbound.append(name)
            if not claim.spec.volume_name:
                (self._bind if choice.volume else self._provision)(choice, claim)
        return bool(self.unbound)

    async def send(self, kube: Kube, write: _Write) -> None:
        metadata = {"resourceVersion": write.version, "annotations": write.annotations}
        self._tried[write.choice] = write.version
        try:
            await kube.patch(write.path, {"metadata": metadata, **write.rest})
        except Conflict:
            return
        except KubeRefusal as error:
            raise GpuweaveError(f"cannot bind claim {write.choice.claim}: {error}") from error
        self._made.add(write.choice)

    def _check_result(self, claim: str, volume: Volume) -> None:
        fleet = self._cluster.fleet
        node, machine = fleet.at(fleet.nodes[self._holder.node].row)
        for shortfall in affinity_shortfalls(fleet.index(VolumeIndex), claim, volume):
            if shortfall.gap[node.row]:
                why = shortfall.describe(node, machine).message
                raise GpuweaveError(f"{why}, so the pod cannot run on {node.name}")

    def _provision(self, choice: VolumeChoice, claim: VolumeClaim) -> None:
        node, metadata = self._holder.node, claim.metadata
        if self._tried.get(choice) == metadata.resource_version:
            return
        if claim.selected_node == node:
            self._made.add(choice)
        elif claim.selected_node is not None:
            raise GpuweaveError(f"claim {metadata.name} was sent to {claim.selected_node} instead")
        elif choice in self._made:
            raise GpuweaveError(
                f"the provisioner could not make a volume for claim {metadata.name} on {node}. "
                f"See kubectl describe pvc -n {metadata.namespace} {metadata.name}"
            )
        else:
            path = VOLUME_CLAIMS.path(metadata.namespace, metadata.name)
            version = metadata.resource_version
            self.writes.append(_Write(choice, path, version, {SELECTED_NODE: node}, {}))

    def _bind(self, choice: VolumeChoice, claim: VolumeClaim) -> None:
        volume, metadata = self._storage.volumes.get(choice.volume), claim.metadata
        lost = f"volume {choice.volume}, chosen for claim {metadata.name},"
        if volume is None or volume.metadata.deletion_timestamp:
            raise GpuweaveError(f"{lost} was deleted")
        version, reference = volume.metadata.resource_version, volume.spec.claim_ref
        if self._tried.get(choice) == version:
            return
        if reference and not reference.names(claim):
            raise GpuweaveError(f"{lost} went to claim {reference.key}")
        if reference and reference.uid:
            self._made.add(choice)
        elif choice in self._made or not (reference or volume.available):
            raise GpuweaveError(f"{lost} could not be bound. See kubectl describe pv")
        else:
            ours = {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid}
            spec = {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **ours}}
            # The mark lets the volume controller undo our choice, but never one that a user made.
            marks = {} if reference else {BOUND_BY_CONTROLLER: "yes"}
            path = VOLUMES.path(name=choice.volume)
            self.writes.append(_Write(choice, path, version, marks, {"spec": spec}))


class _Wakers(Observer):
    """One for each cluster, so that a change costs the same however many pods wait."""

    def __init__(self) -> None:
        self.writing = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._events: Groups[str, asyncio.Event] = Groups()

    @classmethod
    def of(cls, cluster: Cluster) -> "_Wakers":
        for observer in cluster.observers:
            if isinstance(observer, cls):
                return observer
        wakers = cls()
        cluster.observers.append(wakers)
        cluster.fleet.facts.storage.listeners.append(wakers.storage_changed)
        return wakers

    @contextmanager
    def on(self, keys: set[str]) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        for key in keys:
            self._events.file(key, event, event)
        try:
            yield event
        finally:
            for key in keys:
                self._events.file(key, event, None)

    def storage_changed(self, item: KubeObject, present: bool) -> None:
        self._wake(item.metadata.key)

    def machine_changed(self, node: str) -> None:
        self._wake(node)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        if old:
            self._wake(old.id)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self._wake(old.metadata.uid)

    def _wake(self, key: str) -> None:
        for event in self._events[key].values():
            event.set()

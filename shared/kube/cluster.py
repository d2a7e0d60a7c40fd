"""The cluster as placement needs it: API objects, kept as a Fleet.

gpu-allocator watches it. The CLI lists it once, and so reasons from the same facts.
"""

import asyncio
from typing import Any

from gpuweave.shared.api import names
from gpuweave.shared.api.egpu import EGPUS, Egpu
from gpuweave.shared.api.gang import GangKey, gang_of
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.facts import fact_informers
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.machines import Machines
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder, bound_holder, egpu_holder, egpu_id
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.resources import pod_resources
from gpuweave.shared.placement.scope import scope_of


class Observer:
    """Told of each change, after the fleet has it."""

    def machine_changed(self, node: str) -> None: ...

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None: ...

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None: ...

    def gang_changed(self, gang: GangKey) -> None: ...

    def facts_changed(self) -> None: ...


class Cluster:
    def __init__(self, kube: Kube, system_namespace: str, *, only_ours: bool = False) -> None:
        """With `only_ours`, other schedulers' pods are in the fleet as of `other_pods.load()`."""
        self.fleet = Fleet()
        self.observers: list[Observer] = []
        ours, others = (
            {"fieldSelector": f"spec.schedulerName{is_}{names.SCHEDULER}"} for is_ in ("=", "!=")
        )
        self.pods = Informer(kube, PODS.path(), Pod, self._pod_changed, ours if only_ours else None)
        self.other_pods = Informer(kube, PODS.path(), Pod, self._pod_changed, others)
        self.egpus = Informer(kube, EGPUS.path(), Egpu, self._egpu_changed)
        self.machines = machines = Machines(kube, system_namespace, self._set_machine)
        self._holdings: list[Informer[Any]] = [*machines.inventory, self.egpus, self.pods]
        self.informers: list[Informer[Any]] = [
            *machines.configuration,
            *fact_informers(kube, self.fleet.facts, self._announce_facts, self._announce_gang),
            *self._holdings,
        ]

    async def load(self, *, only_holdings: bool = False) -> None:
        for informer in self._holdings if only_holdings else self.informers:
            await informer.load()

    async def synced(self) -> None:
        for informer in self.informers:
            await informer.synced.wait()

    async def resync(self) -> None:
        await asyncio.gather(*(informer.resync() for informer in self.informers))

    def hold(self, holder: Holder) -> None:
        old = self.fleet.holders.get(holder.id)
        if holder != old:
            self.fleet.add(holder)
            for observer in self.observers:
                observer.holder_changed(old, holder)

    def release(self, holder_id: str) -> None:
        old = self.fleet.remove(holder_id)
        if old is not None:
            for observer in self.observers:
                observer.holder_changed(old, None)

    def set_closed(self, node: str, closed: bool) -> None:
        self.fleet.set_closed(node, closed)
        self._announce_machine(node)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        if new is None or new.finished:
            self.release(pod.metadata.uid)
        elif new.spec.node_name:
            self.hold(bound_holder(new))
        if pod.spec.scheduler_name != names.SCHEDULER:
            self._count_native_gpus(pod, is_live=new is not None and not new.finished)
        gangs = self._move_member(old, new)
        for observer in self.observers:
            observer.pod_changed(old, new)
        for gang in gangs:
            self._announce_gang(gang)

    def _egpu_changed(self, old: Egpu | None, new: Egpu | None) -> None:
        if new and new.status and new.status.gpus:
            self.hold(egpu_holder(new, new.status.gpus, "granted"))
        elif old and (new is None or (old.status and old.status.gpus)):
            self.release(egpu_id(old.metadata.namespace, old.metadata.name))
        self._announce_facts()

    def _count_native_gpus(self, pod: Pod, is_live: bool) -> None:
        """A native quota counts such a pod from its creation, bound or not."""
        by_namespace, metadata = self.fleet.facts.native_gpus, pod.metadata
        counted = by_namespace.get(metadata.namespace, {})
        if is_live and (cards := pod_resources(pod).get(names.NATIVE_GPU)):
            by_namespace.setdefault(metadata.namespace, {})[metadata.uid] = cards, scope_of(pod)
        elif counted.pop(metadata.uid, None):
            if not counted:
                del by_namespace[metadata.namespace]
            self._announce_facts()

    def _move_member(self, old: Pod | None, new: Pod | None) -> set[GangKey]:
        members = self.fleet.facts.gang_members
        gangs = set()
        if old and (gang := gang_of(old.metadata)):
            gangs.add(gang)
            known = members.get(gang, {})
            known.pop(old.metadata.uid, None)
            if not known:
                members.pop(gang, None)
        if new and (gang := gang_of(new.metadata)):
            gangs.add(gang)
            members.setdefault(gang, {})[new.metadata.uid] = new
        # Most writes to a member are to its conditions, and those change nothing for its gang.
        same = gangs and old and new and _standing(old) == _standing(new)
        return set() if same else gangs

    def _set_machine(self, name: str, machine: Machine | None) -> None:
        if self.fleet.set_machine(name, machine):
            self._announce_machine(name)

    def _announce_facts(self) -> None:
        for observer in self.observers:
            observer.facts_changed()

    def _announce_gang(self, gang: GangKey) -> None:
        for observer in self.observers:
            observer.gang_changed(gang)

    def _announce_machine(self, name: str) -> None:
        for observer in self.observers:
            observer.machine_changed(name)


def _standing(pod: Pod) -> tuple[object, ...]:
    metadata = pod.metadata
    return (
        pod.spec,
        pod.finished,
        metadata.deletion_timestamp,
        metadata.labels,
        metadata.annotations,
    )

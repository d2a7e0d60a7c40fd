"""The cluster as placement needs it: API objects, kept as a Fleet.

gpu-allocator watches it. The CLI lists it once, and so reasons from the same facts.
"""

import asyncio
import logging
from typing import Any

from gpuweave.shared.api.card_models import ModelTable
from gpuweave.shared.api.gang import GangKey, gang_of
from gpuweave.shared.api.gpu_node import GPU_NODES, GpuNode
from gpuweave.shared.api.meta import CONFIG_MAPS, ConfigMap, KubeObject
from gpuweave.shared.api.names import CARD_MODELS_CONFIG_MAP
from gpuweave.shared.api.node import NODES, Node
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.api.pool import GPU_POOLS, TEMPLATES, GpuPool, SchedulingConfigTemplate
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.facts import fact_informers
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder, bound_holder
from gpuweave.shared.placement.machine import machine_of
from gpuweave.shared.placement.pools import Pools

log = logging.getLogger(__name__)


class Observer:
    """Told of each change, after the fleet has it."""

    def machine_changed(self, node: str) -> None: ...

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None: ...

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None: ...

    def gang_changed(self, gang: GangKey) -> None: ...

    def facts_changed(self) -> None: ...


class Cluster:
    def __init__(self, kube: Kube, system_namespace: str) -> None:
        self.fleet = Fleet()
        self.observers: list[Observer] = []
        self._table = ModelTable()
        self._pools = Pools({}, {})
        self.pods = Informer(kube, PODS.path(), Pod, self._pod_changed)
        self.nodes = Informer(kube, NODES.path(), Node, self._node_changed)
        self.gpu_nodes = Informer(kube, GPU_NODES.path(), GpuNode, self._node_changed)
        models = Informer(
            kube,
            CONFIG_MAPS.path(system_namespace),
            ConfigMap,
            self._models_changed,
            {"fieldSelector": f"metadata.name={CARD_MODELS_CONFIG_MAP}"},
        )
        self._pool_objects = Informer(kube, GPU_POOLS.path(), GpuPool, self._pools_changed)
        self._templates = Informer(
            kube, TEMPLATES.path(), SchedulingConfigTemplate, self._pools_changed
        )
        self._holdings: list[Informer[Any]] = [self.gpu_nodes, self.nodes, self.pods]
        self.informers: list[Informer[Any]] = [
            models,
            self._pool_objects,
            self._templates,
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
        gangs = self._move_member(old, new)
        for observer in self.observers:
            observer.pod_changed(old, new)
        for gang in gangs:
            self._announce_gang(gang)

    def _move_member(self, old: Pod | None, new: Pod | None) -> set[GangKey]:
        members = self.fleet.facts.gang_members
        gangs = set()
        if old and (gang := gang_of(old.metadata)):
            gangs.add(gang)
            del members[gang][old.metadata.uid]
            if not members[gang]:
                del members[gang]
        if new and (gang := gang_of(new.metadata)):
            gangs.add(gang)
            members.setdefault(gang, {})[new.metadata.uid] = new
        return gangs

    def _node_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        changed = new or old
        assert changed is not None
        self._rebuild_machine(changed.metadata.name)

    def _models_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        self._table = ModelTable(new.data if new else None)
        for problem in self._table.problems:
            log.error("ignoring an entry of the ConfigMap %s: %s", CARD_MODELS_CONFIG_MAP, problem)
        self._rebuild_machines()

    def _pools_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        self._pools = Pools(self._pool_objects.objects, self._templates.objects)
        self._rebuild_machines()

    def _rebuild_machines(self) -> None:
        for name in self.nodes.objects:
            self._rebuild_machine(name)

    def _rebuild_machine(self, name: str) -> None:
        node = self.nodes.objects.get(name)
        cards = self.gpu_nodes.objects.get(name)
        machine = machine_of(node, cards, self._table, self._pools) if node else None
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

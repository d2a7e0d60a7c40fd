"""The fleet as the expander sees it, watched only while there is something to buy or remove.

It has our own pods, the EGPUs and the bus's claims. Other schedulers' pods are not watched, but
listed when a decision needs them.
"""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.standing import stays
from gpuweave.shared.api import gpu_messages
from gpuweave.shared.api.card_models import ModelTable
from gpuweave.shared.api.daemon_set import DAEMON_SETS, DaemonSet
from gpuweave.shared.api.karpenter import CLAIM_LABEL, NODE_CLAIMS, NodeClaim
from gpuweave.shared.api.names import SCHEDULER
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.cluster import Cluster, Observer
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.placement.holder import Claim, Holder, claim_holder
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.pools import Pools

_ASKING_SECONDS = 5


class View(Observer):
    def __init__(self, kube: Kube, bus: Bus, books: Books, namespace: str) -> None:
        self.cluster = Cluster(kube, namespace, only_ours=True)
        self.cluster.observers.append(self)
        self.fleet = self.cluster.fleet
        self.changes = 0
        self.unbound: dict[str, Pod] = {}
        """By UID."""
        self.newly_used: set[str] = set()
        """Nodes that have had a new holder since this was last cleared."""
        self.daemon_sets = Informer(kube, DAEMON_SETS.path(), DaemonSet, self._daemon_set_changed)
        self.node_claims = Informer(
            kube,
            NODE_CLAIMS.path(),
            NodeClaim,
            books.note_change,
            {"labelSelector": CLAIM_LABEL},
            optional=True,
        )
        self.informers: list[Informer[Any]] = [
            *self.cluster.informers,
            self.daemon_sets,
            self.node_claims,
        ]
        self._bus_claims: dict[str, Holder] = {}
        self._bus = bus
        self._books = books

    @property
    def pools(self) -> Pools:
        return self.cluster.machines.pools

    @property
    def models(self) -> ModelTable:
        return self.cluster.machines.table

    def machine(self, node: str) -> Machine | None:
        state = self.fleet.nodes.get(node)
        return state.machine if state else None

    def holders_on(self, node: str) -> list[Holder]:
        """Of those that are watched, less the pods of DaemonSets that hold no card."""
        state, others = self.fleet.nodes.get(node), self.cluster.other_pods.objects
        return [
            holder
            for holder in (state.holders.values() if state else ())
            if holder.may_use_cards
            or not (holder.pinned or f"{holder.namespace}/{holder.name}" in others)
        ]

    @contextmanager
    def without(self, nodes: Iterable[str]) -> Iterator[None]:
        """Closes these nodes, and those that are going, for a block that must not await."""
        claims = self._books.claims.objects.values()
        going = (claim.status.node_name for claim in claims if not stays(claim))
        closed = {*nodes, *going} & self.fleet.nodes.keys()
        for node in closed:
            self.fleet.set_closed(node, True)
        try:
            yield
        finally:
            for node in closed:
                self.fleet.set_closed(node, False)

    async def read_bus_claims(self) -> None:
        holders = [
            claim_holder(grant.namespace, grant.name, grant.node, grant.gpus, Claim(0, ""))
            async for grant in self.grants("claim")
        ]
        found = {holder.id: holder for holder in holders}
        for holder_id in self._bus_claims.keys() - found.keys():
            self.cluster.release(holder_id)
        for holder in holders:
            self.cluster.hold(holder)
        self._bus_claims = found

    async def grants(self, kind: gpu_messages.HolderKind) -> AsyncIterator[gpu_messages.Grant]:
        request = gpu_messages.ListRequest(limit=500, kind=kind)
        async for page in self._bus.pages(gpu_messages.LIST, request, _ASKING_SECONDS):
            for grant in page.items:
                yield grant

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.waits and new.spec.scheduler_name == SCHEDULER:
            self.unbound[new.metadata.uid] = new
        elif old:
            self.unbound.pop(old.metadata.uid, None)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        self.changes += 1
        if new and not old and new.slices:
            self.newly_used.add(new.node)

    def machine_changed(self, node: str) -> None:
        self.changes += 1

    def facts_changed(self) -> None:
        self.changes += 1

    def _daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        self.changes += old is None or new is None or old.spec != new.spec

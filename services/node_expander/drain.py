"""Empties a lightly used node whose pods all fit elsewhere, one node at a time."""

import time
from collections.abc import Iterable

from gpuweave.services.node_expander import standing
from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.claims import ClaimWriter, Why
from gpuweave.services.node_expander.door import Door
from gpuweave.services.node_expander.view import View
from gpuweave.shared.api import names
from gpuweave.shared.api.budget import Budget
from gpuweave.shared.api.gang import gang_of
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.provisioning import GpuNodeClaim, Phase
from gpuweave.shared.api.selectors import selects
from gpuweave.shared.kube.client import Kube, KubeRefusal
from gpuweave.shared.kube.eviction import evict
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.expansion.drain import plan_drain
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.plan import Member

_KEEP_MARKS = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
_LONGEST_DRAIN_SECONDS = 600


def is_lightly_used(node: NodeState) -> bool:
    """At most half of its cards' memory and of their compute is granted."""
    kinds = [card.kind for card in node.machine.cards] if node.machine else []
    slices = [part for holder in node.holders.values() for part in holder.slices]
    vram, compute = sum(s.vram_mib for s in slices), sum(s.compute_milli for s in slices)
    return 2 * vram <= sum(k.vram_room for k in kinds) and 2 * compute <= sum(
        k.compute_room for k in kinds
    )


def can_move(pod: Pod) -> bool:
    """Whether it may be evicted at no loss, and we can tell where its replacement would go."""
    metadata, owner = pod.metadata, pod.metadata.controller
    notes = {key: metadata.annotations.get(key, "").strip().lower() for key in _KEEP_MARKS}
    return (
        pod.spec.scheduler_name == names.SCHEDULER
        and owner is not None
        and owner.kind not in ("DaemonSet", "Node", "Job")
        and gang_of(metadata) is None
        and notes.items().isdisjoint(_KEEP_MARKS.items())
    )


def within_budgets(pods: list[Pod], budgets: Iterable[Budget]) -> bool:
    """Whether all may go at once. Dry runs cannot tell, since none of them spends the budget."""
    # The API server asks no budget about a pod that has not started, or is ending.
    counted = [
        pod.metadata
        for pod in pods
        if pod.status.phase != "Pending" and not pod.metadata.deletion_timestamp
    ]
    return all(
        sum(
            pod.namespace == budget.metadata.namespace
            and selects(selector.requirements(), pod.labels)
            for pod in counted
        )
        <= budget.status.disruptions_allowed
        for budget in budgets
        if (selector := budget.spec.selector) is not None
    )


class Drainer:
    def __init__(
        self,
        kube: Kube,
        leadership: Leadership,
        books: Books,
        view: View,
        writer: ClaimWriter,
        door: Door,
    ) -> None:
        self._kube = kube
        self._leadership = leadership
        self._books = books
        self._view = view
        self._writer = writer
        self._door = door

    async def could_drain(self, claim: GpuNodeClaim) -> bool:
        """What is watched is asked first, since that costs no call."""
        view, node = self._view, claim.status.node_name
        if any(not pod.status.conditions for pod in view.unbound.values()):
            return False
        watched = view.cluster.pods.objects
        ours = (
            watched.get(f"{holder.namespace}/{holder.name}") for holder in view.holders_on(node)
        )
        if not self._fits(node, [pod for pod in ours if pod]):
            return False
        return await self._would_work(claim, await self._door.pods_on(node))

    async def step(self, claim: GpuNodeClaim, is_allowed: bool) -> None:
        node = claim.status.node_name
        await self._door.keep_closed(node)
        pods = await self._door.pods_on(node)
        staying = [pod for pod in pods if not pod.metadata.deletion_timestamp]
        began = standing.seconds_at(claim.ready.last_transition_time)
        if not pods:
            await self._writer.enter(claim, Phase.REMOVING, Why.REMOVING, f"{node} is drained.")
        elif not is_allowed or time.time() > began + _LONGEST_DRAIN_SECONDS:
            await self._give_up(claim, "the drain was called off, or took too long")
        elif staying and not (
            await self._would_work(claim, staying) and await self._evict(staying, dry_run=False)
        ):
            await self._give_up(claim, "not all of its pods can move")

    async def _give_up(self, claim: GpuNodeClaim, cause: str) -> None:
        await self._door.open(claim.status.node_name)
        message = f"The node {claim.status.node_name} stays: {cause}."
        await self._writer.enter(claim, Phase.READY, Why.KEPT, message, idle_since=None)

    async def _would_work(self, claim: GpuNodeClaim, pods: list[Pod]) -> bool:
        node = claim.status.node_name
        if not within_budgets(pods, self._view.fleet.facts.budgets.values()):
            return False
        if not all(map(can_move, pods)) or await self._door.mark_on(node):
            return False
        await self._view.cluster.other_pods.load()
        await self._view.read_bus_claims()
        return self._fits(node, pods) and await self._evict(pods, dry_run=True)

    def _fits(self, node: str, pods: list[Pod]) -> bool:
        view = self._view
        if any(holder.kind != "pod" for holder in view.holders_on(node)):
            return False
        try:
            members = [Member(pod, demand_of(pod)) for pod in pods]
        except ValueError:
            return False
        warm = {pool: terms.warm_cards for pool, terms in self._books.provisioning.items()}
        with view.without([node]):
            return all(map(can_move, pods)) and plan_drain(view.fleet, node, members, warm)

    async def _evict(self, pods: list[Pod], *, dry_run: bool) -> bool:
        """Stops at the first refusal, as from a disruption budget."""
        for pod in pods:
            await self._leadership.held()
            try:
                await evict(self._kube, pod.metadata, dry_run=dry_run)
            except KubeRefusal:
                return False
        return True

"""Takes each claim one step: to a launched machine, to its cards, and in the end to nothing.

Each step is decided from the claim and its NodeClaim alone, so any of them can be repeated.
"""

import time
from http import HTTPStatus

from msgspec.structs import replace
from opentelemetry.trace import Tracer

from gpuweave.services.node_expander import standing
from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.buyer import PAUSED
from gpuweave.services.node_expander.claims import FINALIZER, ClaimWriter, Why
from gpuweave.services.node_expander.door import Door
from gpuweave.services.node_expander.market import why_refused
from gpuweave.services.node_expander.provider import Karpenter, node_claim_for
from gpuweave.services.node_expander.view import View
from gpuweave.shared.api import names
from gpuweave.shared.api.karpenter import NodeClaim
from gpuweave.shared.api.provisioning import GpuNodeClaim, Phase, Provisioning, seconds_of
from gpuweave.shared.kube.client import KubeRefusal
from gpuweave.shared.telemetry import parent_context

_FINAL_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.NOT_FOUND,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class Lifecycle:
    def __init__(
        self,
        books: Books,
        view: View,
        writer: ClaimWriter,
        karpenter: Karpenter,
        door: Door,
        tracer: Tracer,
    ) -> None:
        self._books = books
        self._view = view
        self._writer = writer
        self._karpenter = karpenter
        self._door = door
        self._tracer = tracer

    async def step(self, claim: GpuNodeClaim) -> None:
        name, phase = claim.metadata.name, claim.status.phase
        if FINALIZER not in claim.metadata.finalizers and not claim.metadata.deletion_timestamp:
            await self._writer.protect(claim.metadata)
            return
        node_claim = self._view.node_claims.objects.get(name)
        if phase is Phase.FAILED:
            await self._clean_up(claim, node_claim)
            return
        # Absence from the cache does not mean gone.
        node_claim = node_claim or await self._karpenter.find(name)
        if phase in standing.ON_ITS_WAY:
            await self._await_arrival(claim, node_claim)
        elif phase is not Phase.REMOVING:
            if node_claim is None or node_claim.metadata.deletion_timestamp:
                message = "Its NodeClaim was deleted."
                await self._writer.enter(claim, Phase.REMOVING, Why.REMOVING, message)
        elif node_claim is not None:
            await self._remove(claim, node_claim)
        elif await self._node_has_gone(claim):
            await self._writer.forget(claim.metadata)

    async def _node_has_gone(self, claim: GpuNodeClaim) -> bool:
        node = claim.status.node_name
        return not node or await self._door.has_gone(node, claim.metadata.name)

    async def _await_arrival(self, claim: GpuNodeClaim, node_claim: NodeClaim | None) -> None:
        node = node_claim.status.node_name if node_claim else ""
        machine, limit = self._view.machine(node), self._terms(claim).arrival_timeout
        began = standing.seconds_at(claim.ready.last_transition_time)
        if claim.metadata.deletion_timestamp:
            message = "The claim was deleted."
            await self._writer.enter(claim, Phase.REMOVING, Why.REMOVING, message)
        elif claim.status.phase is Phase.PENDING:
            await self._launch(claim, is_made=node_claim is not None)
        elif node_claim is None or node_claim.metadata.deletion_timestamp:
            message = "Karpenter deleted the NodeClaim, as it does when a launch fails."
            await self._fail(claim, Why.LAUNCH_FAILED, message)
        elif standing.has_started(machine) and standing.has_cards(machine):
            message = f"The node {node} has its cards."
            if await self._writer.enter(claim, Phase.READY, Why.ARRIVED, message, node_name=node):
                self._trace(claim, "arrived")
        elif self._books.offer(claim.spec) is None:
            # Nobody can tell which pods it would take, so another node is bought for them.
            message = "Its offer was withdrawn before the node arrived."
            await self._writer.enter(claim, Phase.REMOVING, Why.REMOVING, message)
        elif time.time() < began + seconds_of(limit):
            await self._writer.update(claim, replace(claim.status, node_name=node))
        elif machine and standing.has_started(machine):
            cause = machine.other_owner or "check the driver and node-agent in its image"
            message = f"The node {node} showed no cards in {limit}: {cause}."
            await self._fail(claim, Why.NO_CARDS, message, node_name=node)
        else:
            said = (c.message for c in node_claim.status.conditions if c.status != "True")
            message = f"No node was ready in {limit}. {next(filter(None, said), '')}".strip()
            await self._fail(claim, Why.TIMED_OUT, message, node_name=node)

    async def _launch(self, claim: GpuNodeClaim, is_made: bool) -> None:
        spec = claim.spec
        pool = self._books.pools.objects.get(spec.pool)
        node_class = self._books.classes.objects.get(spec.node_class)
        generation = node_class.metadata.generation if node_class else 0
        if not is_made:
            if not (pool and pool.spec.provisioning and node_class):
                message = "Its pool buys no nodes, or its GPUNodeClass is gone."
                await self._writer.enter(claim, Phase.REMOVING, Why.REMOVING, message)
                return
            if refusal := why_refused(claim, pool.spec.provisioning, self._books, self._view):
                await self._fail(claim, Why.REFUSED, refusal)
                return
            if self._books.paused:
                if claim.ready.reason != Why.PAUSED:
                    await self._writer.enter(claim, Phase.PENDING, Why.PAUSED, PAUSED)
                return
            try:
                await self._karpenter.launch(node_claim_for(claim, pool, node_class))
            except KubeRefusal as error:
                if error.status not in _FINAL_REFUSALS:
                    raise
                absent = error.status == HTTPStatus.NOT_FOUND
                cause = "install Karpenter 1.0 or later" if absent else error
                message = f"The NodeClaim was refused: {cause}."
                await self._fail(claim, Why.LAUNCH_FAILED, message, class_generation=generation)
                return
        message = f"Karpenter is asked for a {spec.instance_type}."
        await self._writer.enter(
            claim, Phase.LAUNCHING, Why.LAUNCHING, message, class_generation=generation
        )

    async def _fail(self, claim: GpuNodeClaim, why: Why, message: str, **fields: object) -> None:
        if await self._writer.enter(claim, Phase.FAILED, why, message, **fields):
            self._trace(claim, why)

    async def _clean_up(self, claim: GpuNodeClaim, node_claim: NodeClaim | None) -> None:
        """The machine goes at once. The claim stays for as long as it rules out its offer."""
        if node_claim is not None:
            await self._remove(claim, node_claim)
            return
        if claim.status.node_name:
            if await self._node_has_gone(claim):
                await self._writer.update(claim, replace(claim.status, node_name=""))
            return
        rest = seconds_of(self._terms(claim).retry_after)
        rested = time.time() > standing.seconds_at(claim.ready.last_transition_time) + rest
        node_class = self._books.classes.objects.get(claim.spec.node_class)
        # A refused claim bars nothing, and stays only so that its author can read why.
        matters = standing.bars_its_offer(claim, node_class) or claim.ready.reason == Why.REFUSED
        is_over = (
            claim.metadata.deletion_timestamp
            or claim.spec.pool not in self._books.provisioning
            or not matters
            or (rested and standing.bar_ends_by_itself(claim))
        )
        if is_over and await self._karpenter.find(claim.metadata.name) is None:
            await self._writer.forget(claim.metadata)

    async def _remove(self, claim: GpuNodeClaim, node_claim: NodeClaim) -> None:
        node = node_claim.status.node_name
        if node != claim.status.node_name:
            await self._writer.update(claim, replace(claim.status, node_name=node))
            return
        if node_claim.metadata.deletion_timestamp:
            if node:
                await self._door.keep_closed(node)
            return
        if node:
            obstacle = "its cards have holders" if await self._door.close(node) else ""
            # Other pods do not save a node that never had cards: Karpenter drains them.
            had_cards = (
                claim.status.phase is not Phase.FAILED or claim.ready.reason == Why.TOO_SMALL
            )
            if not obstacle and had_cards:
                obstacle = await self._door.obstacle(node)
            if obstacle:
                await self._door.open(node)
                message = f"The node {node} stays: {obstacle}."
                await self._writer.enter(claim, Phase.READY, Why.KEPT, message, idle_since=None)
                return
        await self._karpenter.terminate(node_claim)

    def _terms(self, claim: GpuNodeClaim) -> Provisioning:
        return standing.terms_of(self._books.provisioning.get(claim.spec.pool))

    def _trace(self, claim: GpuNodeClaim, outcome: str) -> None:
        metadata = claim.metadata
        self._tracer.start_span(
            "launch",
            parent_context(metadata.annotations.get(names.TRACEPARENT)),
            attributes={"gpuweave.node_claim": metadata.name, "gpuweave.outcome": str(outcome)},
            start_time=int(standing.seconds_at(metadata.creation_timestamp) * 1e9),
        ).end()

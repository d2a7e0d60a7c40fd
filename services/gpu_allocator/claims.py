"""What bus clients hold: leased claims on cards, and leased closures of nodes."""

import asyncio
import hashlib
import logging
import time
from collections import Counter
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace
from opentelemetry import trace

from gpuweave.services.gpu_allocator.binder import Binder
from gpuweave.services.gpu_allocator.events import GrantEvents
from gpuweave.services.gpu_allocator.ledger import Ledger
from gpuweave.services.gpu_allocator.records import NodeRecord
from gpuweave.shared.api import gpu_messages as messages
from gpuweave.shared.api.bus import LONGEST_LEASE_SECONDS, ErrorCode
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.wanted import claim_demand
from gpuweave.shared.deadlines import Deadlines
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.holder import Claim, Holder, claim_holder, claim_id
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.quota import stated_gflops
from gpuweave.shared.placement.report import Reporter
from gpuweave.shared.telemetry import traceparent_of

log = logging.getLogger(__name__)

MOST_CLAIMS = 100_000
MOST_CLAIMS_A_NAMESPACE = 25_000
_REAP_SECONDS = 0.25


class Claims:
    def __init__(
        self,
        cluster: Cluster,
        policy: PoolPolicies,
        ledger: Ledger,
        binder: Binder,
        events: GrantEvents,
    ) -> None:
        self._cluster = cluster
        self._fleet = cluster.fleet
        self._policy = policy
        self._ledger = ledger
        self._binder = binder
        self._events = events
        self._expiries = Deadlines[str]()
        self._by_namespace: Counter[str] = Counter()

    def restore(self, records: Iterable[NodeRecord]) -> None:
        latest = time.time() + LONGEST_LEASE_SECONDS
        for record in records:
            if record.closed_until is not None:
                self._set_closure(record.node, min(record.closed_until, latest))
            for holder in record.claim_holders(latest):
                # One that was released and made again elsewhere may still be in both keys.
                if holder.claim and holder.claim.expires_at > self._expiries.get(holder.id, 0):
                    self._hold(holder)

    def yield_to_pods(self, records: Iterable[NodeRecord]) -> None:
        """Drops restored claims that bound pods have overtaken, as after a store's roll-back."""
        known = {hold.uid for record in records for hold in record.pods}
        for holder_id in sorted(self._expiries, key=self._expiries.__getitem__):
            holder = self._fleet.holders[holder_id]
            if _is_overtaken(holder, self._fleet.nodes[holder.node], known):
                log.warning("dropping the claim %s: its card has been granted since", holder_id)
                self._drop(holder_id)

    async def run(self) -> None:
        while True:
            now = time.time()
            for holder_id in self._expiries.due(now):
                self._drop(holder_id)
            for node in [node for node, at in self._ledger.closed_until.items() if at <= now]:
                self._set_closure(node, None)
            await asyncio.sleep(_REAP_SECONDS)

    async def allocate(self, request: messages.AllocateRequest) -> messages.ClaimReply:
        demand = claim_demand(request.request, request.namespace, request.node_selector)
        asked = msgspec.json.encode((demand.gpu, demand.node_selector))
        terms = hashlib.blake2s(asked, digest_size=8).hexdigest()
        holder = self._live(request)
        is_new = holder is None
        if holder is None:
            self._check_count(request.namespace)
            placement = place(self._fleet, demand, self._policy)
            if placement is None:
                report = Reporter(self._fleet, self._policy).demand(demand)
                code = ErrorCode.OVER_QUOTA if report.reason is Reason.QUOTA else ErrorCode.NO_ROOM
                raise BusError(code, report.summary)
            self._policy.observe(demand)
            whole = demand.gpu is not None and demand.gpu.share_milli == WHOLE_CARD
            claim = Claim(
                time.time() + request.lease_seconds, terms, whole, stated_gflops(demand.requests)
            )
            holder = claim_holder(
                request.namespace, request.id, placement.node, placement.slices, claim
            )
            self._hold(holder)
        elif holder.claim and holder.claim.terms != terms:
            message = f"the claim {holder.id} exists, for another request: release it first"
            raise BusError(ErrorCode.CONFLICT, message)
        reply = await self._confirm(request, holder)
        if is_new:
            self._events.granted(holder, traceparent_of(trace.get_current_span()))
        return reply

    async def renew(self, request: messages.RenewRequest) -> messages.ClaimReply:
        holder = self._live(request)
        if holder is None or holder.claim is None:
            raise _gone(request)
        claim = replace(holder.claim, expires_at=time.time() + request.lease_seconds)
        holder = replace(holder, claim=claim)
        self._hold(holder)
        return await self._confirm(request, holder)

    async def release(self, request: messages.ClaimRef) -> messages.ReleaseReply:
        holder = self._live(request)
        if holder is not None:
            self._drop(holder.id)
            await self._ledger.commit(holder.node)
        return messages.ReleaseReply(id=request.id, released=holder is not None)

    async def close(self, request: messages.CloseRequest) -> messages.CloseReply:
        name = request.node
        if name not in self._fleet.nodes:
            raise BusError(ErrorCode.NOT_FOUND, f"there is no node {name}")
        until = time.time() + request.lease_seconds if request.closed else None
        self._set_closure(name, until)
        if request.closed:
            await self._binder.until_none_to(name)
        await self._ledger.commit(name)
        node = self._fleet.nodes.get(name)
        return messages.CloseReply(
            node=name,
            closed_until=None if until is None else timestamp(until),
            holders=sum(h.may_use_cards for h in node.holders.values()) if node else 0,
        )

    async def _confirm(self, request: messages.ClaimRef, holder: Holder) -> messages.ClaimReply:
        await self._ledger.commit(holder.node)
        # It may have expired, or been released, while the store was slow.
        current = self._live(request)
        if current is None or (current.node, current.slices) != (holder.node, holder.slices):
            raise _gone(request)
        assert holder.claim is not None
        expires_at = timestamp(holder.claim.expires_at)
        return messages.ClaimReply(request.id, holder.node, holder.slices, expires_at)

    def _check_count(self, namespace: str) -> None:
        if self._by_namespace[namespace] >= MOST_CLAIMS_A_NAMESPACE:
            message = f"a namespace may hold {MOST_CLAIMS_A_NAMESPACE:,} claims: release some"
            raise BusError(ErrorCode.BUSY, message)
        if len(self._expiries) >= MOST_CLAIMS:
            message = f"the fleet may hold {MOST_CLAIMS:,} claims: release some"
            raise BusError(ErrorCode.BUSY, message)

    def _live(self, request: messages.ClaimRef) -> Holder | None:
        holder_id = claim_id(request.namespace, request.id)
        if self._expiries.get(holder_id, float("inf")) <= time.time():
            self._drop(holder_id)
        return self._fleet.holders.get(holder_id)

    def _hold(self, holder: Holder) -> None:
        assert holder.claim is not None
        self._by_namespace[holder.namespace] += holder.id not in self._expiries
        self._expiries[holder.id] = holder.claim.expires_at
        self._cluster.hold(holder)

    def _drop(self, holder_id: str) -> None:
        namespace = holder_id.partition("/")[0]
        self._by_namespace[namespace] -= 1
        if not self._by_namespace[namespace]:
            del self._by_namespace[namespace]
        del self._expiries[holder_id]
        self._cluster.release(holder_id)

    def _set_closure(self, node: str, until: float | None) -> None:
        if until is None:
            self._ledger.closed_until.pop(node, None)
        else:
            self._ledger.closed_until[node] = until
        self._cluster.set_closed(node, until is not None)


def _is_overtaken(holder: Holder, node: NodeState, known_pods: set[str]) -> bool:
    """A card that has only shrunk evicts nobody: it must have a pod that the store did not know."""
    newer = (h for h in node.holders.values() if not h.claim and h.id not in known_pods)
    held = {part.uuid for part in holder.slices} & {part.uuid for h in newer for part in h.slices}
    return any(
        card.uuid in held and min(node.free_vram[position], node.free_compute[position]) < 0
        for position, card in enumerate(node.machine.cards if node.machine else ())
    )


def _gone(request: messages.ClaimRef) -> BusError:
    return BusError(
        ErrorCode.NOT_FOUND,
        f"there is no claim {request.id!r} in {request.namespace}: it was released, expired, or "
        "was lost with the store. Stop using its cards, and allocate again",
    )

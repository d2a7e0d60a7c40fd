"""Buys nodes for the pods that wait for room, and for each pool's minimum and warm cards."""

import logging
import math
import time
from collections import defaultdict
from contextlib import suppress

from msgspec.structs import replace
from opentelemetry.trace import Link, Tracer, get_current_span

from gpuweave.services.node_expander.books import SWITCH, Books
from gpuweave.services.node_expander.claims import ClaimWriter, next_serial, trace_note
from gpuweave.services.node_expander.market import Market, market_of
from gpuweave.services.node_expander.notices import Notices
from gpuweave.services.node_expander.view import View
from gpuweave.shared.api import names
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.api.gang import gang_of
from gpuweave.shared.api.gpu_messages import EXPLAIN, ExplainRequest, State
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.expansion.purchase import Purchase, plan_purchase
from gpuweave.shared.placement.plan import Member
from gpuweave.shared.telemetry import parent_context

log = logging.getLogger(__name__)

PAUSED = f"node-expander is paused. Set `paused` to false in the ConfigMap {SWITCH}."

_SHORT_OF_ROOM = (Reason.UNSCHEDULABLE, Reason.GANG)
_LONGEST_BATCH = 10
"""In batch windows."""
_REPLAN_SECONDS = 30
_MOST_LINKS = 32


def waits_for_room(pod: Pod) -> bool:
    """As the allocator has marked it. One that is preempting has its room."""
    mark = pod.status.condition("PodScheduled")
    is_marked = mark is not None and mark.reason in _SHORT_OF_ROOM
    return is_marked and not pod.status.nominated_node_name


def why_none(cause: str, market: Market) -> str:
    return " ".join((cause, *market.notes))


class Buyer:
    def __init__(
        self,
        books: Books,
        view: View,
        writer: ClaimWriter,
        notices: Notices,
        bus: Bus,
        tracer: Tracer,
        batch_seconds: float,
    ) -> None:
        self._books = books
        self._view = view
        self._writer = writer
        self._notices = notices
        self._bus = bus
        self._tracer = tracer
        self._batch_seconds = batch_seconds
        self._waiting: set[str] = set()
        self._batch_began = math.inf
        self._not_before = 0.0
        self._planned_on: object = None
        self._planned_at = 0.0
        self._logged: set[str] = set()
        self._others_read_at = -math.inf

    async def step(self) -> None:
        books, view = self._books, self._view
        pods = [pod for pod in view.unbound.values() if waits_for_room(pod)]
        self._notices.keep_only(view.unbound)
        if not books.provisioning or not self._is_due({pod.metadata.uid for pod in pods}):
            return
        if books.paused:
            for pod in pods:
                self._notices.no_node(pod.metadata, PAUSED)
            return
        inputs = self._waiting, books.changes, view.changes
        if inputs == self._planned_on and time.monotonic() < self._planned_at + _REPLAN_SECONDS:
            return
        members = members_of(pods)
        if members and time.monotonic() > self._others_read_at + _REPLAN_SECONDS:
            await view.cluster.other_pods.load()
            self._others_read_at = time.monotonic()
        shapes = _by_shape(members)
        rooms = [self._seeming_room(shape[-1]) for shape in shapes]
        market, serial, purchase = self._plan(members, set())
        if any(rooms) or any(node.pods for node in purchase.nodes):
            confirmed, full = await self._confirmed(shapes, rooms)
            is_stale = len(confirmed) < len(members)
            if is_stale or full:
                members = [member for member in members if member.pod.metadata.uid in confirmed]
                market, serial, purchase = self._plan(members, full)
            if is_stale:
                inputs = set(), -1, -1
        for note in set(market.notes) - self._logged:
            log.warning("%s", note)
        self._logged = set(market.notes)
        await self._carry_out(purchase, market, serial, members)
        self._planned_on, self._planned_at = inputs, time.monotonic()

    def _is_due(self, waiting: set[str]) -> bool:
        """A burst is bought for as a whole, which costs less than pod by pod."""
        now = time.monotonic()
        if waiting - self._waiting:
            self._others_read_at = -math.inf
            self._batch_began = min(self._batch_began, now)
            latest = self._batch_began + _LONGEST_BATCH * self._batch_seconds
            self._not_before = max(self._not_before, min(now + self._batch_seconds, latest))
        self._waiting = waiting
        if now < self._not_before:
            return False
        self._batch_began = math.inf
        return True

    def _plan(self, members: list[Member], full: set[str]) -> tuple[Market, int, Purchase]:
        """The serial is read with the market, so that it stands for what the plan has seen."""
        began = time.monotonic()
        market = market_of(self._books, self._view, time.time())
        fleet = self._view.fleet
        with self._view.without(full | market.fresh_nodes):
            purchase = plan_purchase(fleet, members, market.coming, market.offers, market.limits)
        # Planning takes a fifth of the time at most.
        self._not_before = time.monotonic() + 4 * (time.monotonic() - began)
        return market, next_serial(self._books.claims.objects), purchase

    def _seeming_room(self, member: Member) -> set[str]:
        """The nodes that would take it, as far as we can see. A gang needs more than that."""
        fleet = self._view.fleet
        if gang_of(member.pod.metadata):
            return set()
        rows = fitting_nodes(fleet, member.demand).nonzero()[0].tolist()
        return {fleet.at(row)[0].name for row in rows}

    async def _confirmed(
        self, shapes: list[list[Member]], rooms: list[set[str]]
    ) -> tuple[set[str], set[str]]:
        """The pods that still wait, and the nodes whose seeming room is not to be had.

        A pod's mark may be old, and only the allocator knows what is closed or kept for another.
        """
        waiting, full = set(), set()
        for shape, room in zip(shapes, rooms, strict=True):
            if await self._still_waits(shape[-1].pod):
                waiting |= {member.pod.metadata.uid for member in shape}
                full |= room
        return waiting - {grant.uid async for grant in self._view.grants("pod")}, full

    async def _still_waits(self, pod: Pod) -> bool:
        request = ExplainRequest(limit=1, namespace=pod.metadata.namespace, pod=pod.metadata.name)
        try:
            reply = await self._bus.call(EXPLAIN, request)
        except BusError as error:
            if error.code is ErrorCode.NOT_FOUND:
                return False
            raise
        return reply.state is State.WAITING and reply.reason in _SHORT_OF_ROOM

    async def _carry_out(
        self, purchase: Purchase, market: Market, serial: int, members: list[Member]
    ) -> None:
        pods = {member.pod.metadata.uid: member.pod for member in members}
        for number, node in enumerate(purchase.nodes, serial):
            spec = market.specs[node.offer.key]
            served = [pods.pop(member.pod.metadata.uid) for member in node.pods]
            traces = (pod.metadata.annotations.get(names.TRACEPARENT) for pod in served)
            first, *others = [parent_context(trace) for trace in traces] or [parent_context(None)]
            links = [Link(get_current_span(c).get_span_context()) for c in others[:_MOST_LINKS]]
            bought_for = {names.BOUGHT_FOR: ",".join(pod.metadata.uid for pod in served)}
            attributes = {"gpuweave.pool": spec.pool, "host.type": spec.instance_type}
            with self._tracer.start_as_current_span(
                "buy", first, attributes=attributes, links=links
            ):
                claim = await self._writer.create(number, spec, trace_note() | bought_for)
            for pod in served:
                which = f"a {spec.instance_type}, as the GPUNodeClaim {claim.metadata.name}"
                self._notices.node_is_coming(pod.metadata, which)
        for uid, pod in pods.items():
            if uid in purchase.unserved:
                self._notices.no_node(pod.metadata, why_none(purchase.unserved[uid], market))
            elif market.coming:
                self._notices.node_is_coming(pod.metadata)
        if purchase.nodes:
            await self._books.claims.resync()


def _by_shape(members: list[Member]) -> list[list[Member]]:
    alike: defaultdict[object, list[Member]] = defaultdict(list)
    for member in members:
        demand = member.demand
        shape = demand if demand.relations else replace(demand, labels=(), tokens=())
        alike[gang_of(member.pod.metadata) or shape].append(member)
    return list(alike.values())


def members_of(pods: list[Pod]) -> list[Member]:
    members = []
    for pod in sorted(pods, key=lambda p: (p.metadata.creation_timestamp, p.metadata.name)):
        with suppress(ValueError):
            members.append(Member(pod, demand_of(pod)))
    return members

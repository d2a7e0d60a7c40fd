"""Chooses the bought nodes that may go. The lifecycle closes each, checks again and removes it."""

import time

from msgspec.structs import replace

from gpuweave.services.node_expander import standing
from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.buyer import members_of, waits_for_room
from gpuweave.services.node_expander.claims import ClaimWriter, Why
from gpuweave.services.node_expander.door import Door
from gpuweave.services.node_expander.drain import Drainer, is_lightly_used
from gpuweave.services.node_expander.market import offer_of
from gpuweave.services.node_expander.view import View
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.provisioning import Compaction, GpuNodeClaim, Phase, seconds_of
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.expansion.catalogue import falls_short
from gpuweave.shared.placement.expansion.drain import warm_cards_left

_LONGEST_REST_SECONDS = 60


class Compactor:
    def __init__(
        self, books: Books, view: View, writer: ClaimWriter, door: Door, drainer: Drainer
    ) -> None:
        self._books = books
        self._view = view
        self._writer = writer
        self._door = door
        self._drainer = drainer
        self._used: set[str] = set()
        self._going: set[str] = set()
        self._has_chosen = False
        self._is_changing = False
        """Whether any node comes or goes. A drain waits for that to end."""
        self._not_before: dict[str, float] = {}
        """By claim, after a look that found something in the way."""

    async def begin_round(self) -> list[GpuNodeClaim]:
        """The claims to step, dearest first: where only some may go, those save the most."""
        if self._has_chosen:
            # The minimum must be judged with the last round's choices in sight.
            await self._books.claims.resync()
            self._has_chosen = False
        now, claims = time.monotonic(), self._books.claims.objects.values()
        self._used, self._view.newly_used = self._view.newly_used, set()
        self._going = {claim.metadata.name for claim in claims if not standing.stays(claim)}
        self._is_changing = any(c.status.phase not in (Phase.READY, Phase.FAILED) for c in claims)
        self._not_before = {name: at for name, at in self._not_before.items() if at > now}
        in_use = (claim for claim in claims if claim.status.phase in (Phase.READY, Phase.DRAINING))
        return sorted(in_use, key=lambda claim: -float(claim.spec.cost_per_hour))

    async def step(self, claim: GpuNodeClaim) -> None:
        if claim.spec.pool in self._books.pools.unreadable:
            return
        pool = self._books.pools.objects.get(claim.spec.pool)
        is_unwanted = pool is None or bool(claim.metadata.deletion_timestamp)
        rules = Compaction(idle_for="0s") if is_unwanted or not pool else pool.spec.compaction
        name, node = claim.metadata.name, claim.status.node_name
        if claim.status.phase is Phase.DRAINING:
            await self._drainer.step(claim, rules.drain and not self._books.paused)
            return
        is_empty = not self._view.holders_on(node)
        is_idle = is_empty or (rules.drain and is_lightly_used(self._view.fleet.nodes[node]))
        since = claim.status.idle_since
        if not is_idle or since is None or node in self._used:
            since = timestamp(time.time()) if is_idle else None
            used = claim.status.used or not is_empty or node in self._used
            await self._writer.update(claim, replace(claim.status, idle_since=since, used=used))
            return
        if self._books.paused or name in self._not_before:
            return
        if is_empty and not is_unwanted and self._is_too_small(claim):
            await self._reject(claim)
            return
        idle_seconds = seconds_of(rules.idle_for)
        if time.time() < standing.seconds_at(since) + idle_seconds:
            return
        is_useless = is_empty and not standing.has_cards(self._view.machine(node))
        may_go = (
            is_unwanted
            or is_useless
            or (self._can_be_spared(claim) and not self._is_awaited(claim))
        )
        if may_go and is_empty and not await self._door.obstacle(node):
            message = f"The node {node} has been idle since {since}."
            await self._go(claim, Phase.REMOVING, Why.REMOVING, message)
        elif (
            may_go
            and not (is_empty or self._is_changing)
            and await self._drainer.could_drain(claim)
        ):
            message = f"The node {node} is lightly used, and its pods fit elsewhere."
            await self._go(claim, Phase.DRAINING, Why.DRAINING, message)
        else:
            rest = min(max(idle_seconds, 1), _LONGEST_REST_SECONDS)
            self._not_before[name] = time.monotonic() + rest

    async def _go(self, claim: GpuNodeClaim, phase: Phase, why: Why, message: str) -> None:
        self._has_chosen = self._is_changing = True
        self._going.add(claim.metadata.name)
        await self._writer.enter(claim, phase, why, message)

    def _is_too_small(self, claim: GpuNodeClaim) -> bool:
        """For every pod that it was bought for and that still waits."""
        view, uids = self._view, claim.metadata.annotations.get(names.BOUGHT_FOR, "").split(",")
        waiting = [view.unbound[uid] for uid in uids if uid in view.unbound]
        machine = view.machine(claim.status.node_name)
        if not (waiting and machine and standing.has_cards(machine)):
            return False
        offer = offer_of(claim, self._books, view)
        demands = {member.demand for member in members_of(waiting)}
        return offer is not None and falls_short(offer, machine, demands)

    async def _reject(self, claim: GpuNodeClaim) -> None:
        node = claim.status.node_name
        if await self._door.obstacle(node):
            self._not_before[claim.metadata.name] = time.monotonic() + _LONGEST_REST_SECONDS
            return
        message = (
            f"The node {node} is less than its offer says, and fits none of the pods that it was "
            f"bought for. Correct the offer in the GPUNodeClass {claim.spec.node_class}."
        )
        await self._go(claim, Phase.FAILED, Why.TOO_SMALL, message)

    def _is_awaited(self, claim: GpuNodeClaim) -> bool:
        """A pod that fits a new node may be about to bind, or wait for the rest of its gang's."""
        terms = standing.terms_of(self._books.provisioning.get(claim.spec.pool))
        fleet, waiting = self._view.fleet, list(self._view.unbound.values())
        node = fleet.nodes.get(claim.status.node_name)
        if node is None or not standing.is_new(claim, terms, time.time()):
            return False
        demands = {member.demand for member in members_of(list(filter(waits_for_room, waiting)))}
        return any(fitting_nodes(fleet, demand)[node.row] for demand in demands)

    def _can_be_spared(self, claim: GpuNodeClaim) -> bool:
        pool = claim.spec.pool
        terms = standing.terms_of(self._books.provisioning.get(pool))
        going, claims = {*self._going, claim.metadata.name}, self._books.of_pool(pool)
        if sum(other.metadata.name not in going for other in claims) < terms.min_nodes:
            return False
        without = {other.status.node_name for other in claims if other.metadata.name in going}
        with self._view.without(without):
            wanted = terms.warm_cards
            return not wanted or warm_cards_left(self._view.fleet, pool) >= wanted

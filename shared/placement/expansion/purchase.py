"""The cheapest nodes that give waiting pods a place, within each pool's limits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuweave.shared.api.gang import GangKey, gang_of
from gpuweave.shared.placement.allowance import excesses_by_kind
from gpuweave.shared.placement.expansion.catalogue import Catalogue
from gpuweave.shared.placement.expansion.draft import Draft, is_tied
from gpuweave.shared.placement.expansion.filling import Filler
from gpuweave.shared.placement.expansion.offers import (
    Bought,
    Offer,
    PoolLimits,
    Purchase,
    for_sale,
    paid_for,
)
from gpuweave.shared.placement.expansion.rationing import ration
from gpuweave.shared.placement.expansion.reserve import top_up, warm_cards_left
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.gangs import gang_state
from gpuweave.shared.placement.plan import Member
from gpuweave.shared.placement.pool_policies import PoolPolicies

__all__ = ["Bought", "Offer", "PoolLimits", "Purchase", "plan_purchase"]

_SECOND_CHANCES = 3
"""How often what one pod or gang cannot use is offered to those behind it."""


class _Market(NamedTuple):
    catalogue: Catalogue
    coming: Sequence[Offer]
    offers: Sequence[Offer]
    limits: Mapping[str, PoolLimits]


class _Gang(NamedTuple):
    name: str
    members: list[Member]
    needed: int


def plan_purchase(
    fleet: Fleet,
    waiting: Sequence[Member],
    coming: Sequence[Offer],
    offers: Sequence[Offer],
    limits: Mapping[str, PoolLimits],
) -> Purchase:
    """Leaves the fleet as it was. Only pools that have `limits` buy.

    `coming` has an offer once for each node on its way. Gangs are read from the fleet's facts.
    """
    offers = [offer for offer in offers if offer.machine.pool in limits]
    market = _Market(Catalogue([*coming, *offers]), coming, offers, limits)
    queue = sorted(
        (member for member in waiting if _uid(member) not in fleet.holders),
        key=lambda m: (-m.demand.priority, m.pod.metadata.creation_timestamp or ""),
    )
    purchase = _plan(fleet, market, queue)
    if coming and purchase.nodes and any(_is_entangled(fleet, member) for member in queue):
        # Such pods may fit the nodes on their way only in the order in which those were chosen.
        again = _plan(fleet, market._replace(coming=(), limits=_refunded(limits, coming)), queue)
        keys = Counter(node.offer.key for node in again.nodes)
        is_covered = keys <= Counter(offer.key for offer in coming)
        if is_covered and again.unserved.keys() <= purchase.unserved.keys():
            return Purchase([], again.unserved)
    return purchase


def _is_entangled(fleet: Fleet, member: Member) -> bool:
    demand = member.demand
    rules = demand.relations, demand.host_ports, demand.volumes, demand.more_gpus
    return any(rules) or demand.payer in fleet.facts.limits


def _refunded(limits: Mapping[str, PoolLimits], coming: Sequence[Offer]) -> dict[str, PoolLimits]:
    """The limits as they were before these nodes were bought."""
    before = {}
    for pool, (nodes, cost, missing, warm) in limits.items():
        costs = [offer.cost_per_hour for offer in coming if offer.machine.pool == pool]
        missing += len(costs) if missing > 0 else 0
        before[pool] = PoolLimits(nodes + len(costs), cost + sum(costs), missing, warm)
    return before


def _plan(fleet: Fleet, market: _Market, queue: Sequence[Member]) -> Purchase:
    gangs, left_out = _gangs(fleet, queue)
    chances = _SECOND_CHANCES
    while True:
        queue = [member for member in queue if _uid(member) not in left_out]
        purchase = _best_attempt(fleet, market, queue)
        short = [gang for gang in gangs if _served(gang, purchase) < gang.needed]
        if not short:
            return Purchase(purchase.nodes, purchase.unserved | left_out)
        # A gang that comes up short may have taken what the next one lacks.
        hopeless = [gang for gang in short if _suited(gang, market.catalogue) < gang.needed]
        for gang in hopeless or (short[:1] if chances > 0 else short):
            gangs.remove(gang)
            left_out |= dict.fromkeys(map(_uid, gang.members), _why_short(gang, purchase))
        chances -= not hopeless


def _best_attempt(fleet: Fleet, market: _Market, queue: Sequence[Member]) -> Purchase:
    with Draft(fleet) as draft:
        attempt = _Attempt(draft, market, queue, by_patterns=True)
        purchase = attempt.run()
    out_of_turn = attempt.served_out_of_turn()
    if not (out_of_turn or any(is_tied(m) and _uid(m) in purchase.unserved for m in queue)):
        return purchase
    with Draft(fleet) as draft:
        by_trial = _Attempt(draft, market, queue, by_patterns=False).run()
    return by_trial if out_of_turn or len(by_trial.unserved) < len(purchase.unserved) else purchase


class _Attempt:
    """A plan that takes the members of a gang one by one."""

    def __init__(
        self, draft: Draft, market: _Market, queue: Sequence[Member], by_patterns: bool
    ) -> None:
        self._draft = draft
        self._market = market
        self._queue = queue
        self._by_patterns = by_patterns
        self._unserved: dict[str, str] = {}
        self._at_limit: list[Member] = []
        turns: dict[tuple[int, GangKey | None], int] = {}
        ranks = {
            _uid(m): turns.setdefault((m.demand.priority, gang_of(m.pod.metadata)), len(turns))
            for m in queue
        }
        self._coming = Filler(draft, market.catalogue, ranks, paid_for(market.coming))
        self._buying = Filler(
            draft, market.catalogue, ranks, for_sale(market.offers, market.limits)
        )

    def run(self) -> Purchase:
        fleet, catalogue = self._draft.fleet, self._market.catalogue
        left = []
        for member in self._use_real_nodes():
            if catalogue.entry(member.demand).sizes:
                left.append(member)
            else:
                self._unserved[_uid(member)] = catalogue.refusal(member.demand)
        for chance in reversed(range(_SECOND_CHANCES + 1)):
            within, over = ration(fleet, catalogue, left)
            missed = self._provide(within)
            self._unserved |= {_uid(member): self._why_missed(member) for member in missed}
            if not (missed and over and chance):
                self._unserved |= over
                break
            reasons = {member.demand: self._unserved[_uid(member)] for member in missed}
            left = [member for member in left if _uid(member) in over]
            self._unserved |= {_uid(m): reasons[m.demand] for m in left if m.demand in reasons}
            left = [member for member in left if member.demand not in reasons]
        bought = [Bought(node.offer, node.pods) for node in self._buying.nodes]
        return Purchase(bought + self._reserves(), self._unserved)

    def served_out_of_turn(self) -> bool:
        """Pods whose pattern was refused come last, when the limits may have been reached."""
        served = (member.demand.priority for node in self._buying.nodes for member in node.pods)
        lowest = min(served, default=None)
        return (
            self._buying.overruled
            and lowest is not None
            and any(member.demand.priority > lowest for member in self._at_limit)
        )

    def _use_real_nodes(self) -> Sequence[Member]:
        if not self._draft.fleet.open.any():
            return self._queue
        policies = PoolPolicies()
        for member in self._queue:
            policies.observe(member.demand)
        return self._draft.settle(self._queue, policies)

    def _provide(self, members: list[Member]) -> list[Member]:
        coming = self._coming
        if self._market.coming:
            members = self._fill(coming, members, paid=True)
            for offer in self._market.coming:
                if coming.supply.most(offer):
                    coming.keep(self._draft.open(offer))
            members = self._draft.settle(members)
        return self._fill(self._buying, members, paid=False)

    def _fill(self, filler: Filler, members: list[Member], paid: bool) -> list[Member]:
        if members and self._by_patterns:
            members = filler.by_patterns(members, paid=paid)
        return filler.by_trial(members)

    def _reserves(self) -> list[Bought]:
        bought = Counter(node.offer.machine.pool for node in self._buying.nodes)
        reserves = []
        for pool, limit in self._market.limits.items():
            offers = [offer for offer in self._market.offers if offer.machine.pool == pool]
            nodes, cards = limit.missing_nodes - bought[pool], limit.warm_cards
            if cards:
                cards -= warm_cards_left(self._draft.fleet, pool)
            reserves += top_up(offers, self._buying.supply, nodes, cards)
        return [Bought(offer, []) for offer in reserves]

    def _why_missed(self, member: Member) -> str:
        sizes, supply = self._market.catalogue.entry(member.demand).sizes, self._buying.supply
        offers = [offer for offer in self._market.offers if offer.key in sizes]
        if not offers:
            return "The nodes on their way are full, and no other offer would take it."
        excesses = excesses_by_kind(self._draft.fleet, member.demand)
        if beyond := [offer for offer in offers if not supply.most(offer)]:
            self._at_limit.append(member)
            offer = min(beyond, key=lambda offer: offer.cost_per_hour)
            pool = offer.machine.pool
            if supply.left[pool][0] <= 0:
                return f"The pool {pool} is at its maximum of nodes."
            return f"A node of {offer.key} would take the pool {pool} over its hourly budget."
        if excesses:
            return f"It would be over quota. {'; '.join(next(iter(excesses.values())))}."
        return "A new node would not help: a rule about other pods, volumes or an EGPU refuses it."


def _gangs(fleet: Fleet, queue: Sequence[Member]) -> tuple[list[_Gang], dict[str, str]]:
    """Those that could start, and by UID why the members of the others could not."""
    by_key: dict[GangKey, list[Member]] = {}
    for member in queue:
        if key := gang_of(member.pod.metadata):
            by_key.setdefault(key, []).append(member)
    gangs = []
    left_out: dict[str, str] = {}
    for key, members in by_key.items():
        needed = gang_state(fleet, key).needed
        if needed is None:
            reason = f"The size of the gang {key.name} is not known: its PodGroup does not exist."
        elif needed > len(members):
            reason = f"The gang {key.name} needs {needed} more pods, and only {len(members)} wait."
        else:
            gangs.append(_Gang(key.name, members, needed))
            continue
        left_out |= dict.fromkeys(map(_uid, members), reason)
    return gangs, left_out


def _served(gang: _Gang, purchase: Purchase) -> int:
    return sum(_uid(member) not in purchase.unserved for member in gang.members)


def _suited(gang: _Gang, catalogue: Catalogue) -> int:
    return sum(bool(catalogue.entry(member.demand).sizes) for member in gang.members)


def _why_short(gang: _Gang, purchase: Purchase) -> str:
    reason = next(filter(None, (purchase.unserved.get(_uid(member)) for member in gang.members)))
    return (
        f"The gang {gang.name} needs {gang.needed} pods together, and only "
        f"{_served(gang, purchase)} would fit. For the next: {reason}"
    )


def _uid(member: Member) -> str:
    return member.pod.metadata.uid

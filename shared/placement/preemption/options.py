"""Which holders may be counted on to leave, at what price, and within which budgets."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from gpuweave.shared.api.gang import GangKey
from gpuweave.shared.api.selectors import Selector, selects
from gpuweave.shared.placement.fleet import Fleet, Ints, Mask
from gpuweave.shared.placement.gangs import gang_state
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.node_state import NodeState

NOBODY = 1 << 40


class Option(NamedTuple):
    """One pod, or a whole gang."""

    holders: tuple[Holder, ...]
    priority: int
    spends: dict[Hashable, int]
    """How much of each budget."""


class Offer(NamedTuple):
    """What one node could be rid of."""

    leaving: list[Holder]
    """They go anyway."""
    options: list[Option]
    budgets: dict[Hashable, int]
    """What is left of each."""


class Clearing(Protocol):
    """A way of making room. It serves one plan."""

    def levels(self, fleet: Fleet) -> Ints:
        """For each node, a bound below the priority of any option. NOBODY where there is none."""

    def emptying(self, fleet: Fleet) -> Mask:
        """The nodes that some holder is leaving anyway."""

    def offer(self, fleet: Fleet, node: NodeState) -> Offer: ...

    def took(self, holders: Collection[Holder]) -> bool:
        """Says whether that changed any budget."""


def lowest_priorities(fleet: Fleet) -> Ints:
    """Of each node's pods."""

    def lowest(node: NodeState, _: Machine) -> int:
        pods = (h for h in node.holders.values() if not (h.claim or h.pinned or h.reserved))
        return min((h.priority for h in pods if not h.leaving), default=NOBODY)

    return np.where(fleet.present, fleet.by_node("lowest priority", lowest, np.int64), NOBODY)


def priority_floor(fleet: Fleet) -> int:
    """A pod at or below this priority has nobody to evict."""
    return min(fleet.index(_Priorities).counts, default=NOBODY)


class _Priorities:
    def __init__(self, fleet: Fleet) -> None:
        self.counts: Counter[int] = Counter()

    def add(self, holder: Holder, row: int) -> None:
        if not (holder.claim or holder.pinned):
            self.counts[holder.priority] += 1

    def remove(self, holder: Holder, row: int) -> None:
        if not (holder.claim or holder.pinned):
            self.counts[holder.priority] -= 1
            if not self.counts[holder.priority]:
                del self.counts[holder.priority]


class Eviction:
    """Pods of lower priority, within their disruption budgets. A gang keeps its size or goes."""

    def __init__(
        self,
        fleet: Fleet,
        priority: int,
        own_gang: GangKey | None = None,
        *,
        evicting: Collection[str] = (),
        spared: Collection[str] = (),
        overdue: str = "",
        within_budgets: bool = True,
    ) -> None:
        """`evicting` are on their way out, though the API does not show it yet.

        A pod whose grace period ended before `overdue` is stuck, and nothing waits for it.
        """
        self._priority = priority
        self._own_gang = own_gang
        self._evicting = evicting
        self._spared = spared
        self._overdue = overdue
        self._selectors: dict[str, list[tuple[str, Selector]]] = {}
        self._left: dict[Hashable, int] = {}
        self._gangs: dict[GangKey, tuple[int, Option | None]] = {}
        for key, budget in fleet.facts.budgets.items() if within_budgets else ():
            if (selector := budget.spec.selector) is not None:
                entry = key, selector.requirements()
                self._selectors.setdefault(budget.metadata.namespace, []).append(entry)
                self._left[key] = budget.status.disruptions_allowed
        under_way = [fleet.holders[i] for i in evicting if i in fleet.holders]
        self._spend(holder for holder in under_way if not holder.leaving)
        self._leaving_rows = [fleet.nodes[holder.node].row for holder in under_way]

    def levels(self, fleet: Fleet) -> Ints:
        levels = lowest_priorities(fleet)
        return np.where(levels < self._priority, levels, NOBODY)

    def emptying(self, fleet: Fleet) -> Mask:
        def any_leaving(node: NodeState, _: Machine) -> bool:
            return any(holder.leaving for holder in node.holders.values())

        mask = fleet.by_node("emptying", any_leaving, np.bool_).copy()
        mask[self._leaving_rows] = True
        return mask

    def offer(self, fleet: Fleet, node: NodeState) -> Offer:
        offer = Offer([], [], {})
        for holder in node.holders.values():
            if self._is_leaving(holder):
                if not holder.leaving or holder.leaving > self._overdue:
                    offer.leaving.append(holder)
            elif self._may_evict(holder):
                spends: dict[Hashable, int] = dict.fromkeys(self._budgets_of(holder), 1)
                if gang := holder.gang:
                    spare, whole = self._gang(fleet, gang)
                    if whole and gang not in offer.budgets:
                        offer.options.append(whole)
                    offer.budgets[gang] = spare
                    spends[gang] = 1
                offer.options.append(Option((holder,), holder.priority, spends))
        for option in offer.options:
            offer.budgets.update({k: self._left[k] for k in option.spends if k in self._left})
        return offer

    def took(self, holders: Collection[Holder]) -> bool:
        self._spend(holder for holder in holders if not self._is_leaving(holder))
        for holder in holders:
            if holder.gang:
                self._gangs.pop(holder.gang, None)
        return any(holder.gang or self._budgets_of(holder) for holder in holders)

    def _is_leaving(self, holder: Holder) -> bool:
        return bool(holder.leaving) or holder.id in self._evicting

    def _may_evict(self, holder: Holder) -> bool:
        return (
            holder.priority < self._priority
            and not (holder.claim or holder.pinned or holder.reserved)
            and holder.id not in self._spared
            and (holder.gang is None or holder.gang != self._own_gang)
            # The API server evicts no pod that two budgets cover.
            and len(self._budgets_of(holder)) <= 1
        )

    def _budgets_of(self, holder: Holder) -> list[str]:
        selectors = self._selectors.get(holder.namespace, ())
        return [key for key, selector in selectors if selects(selector, holder.labels)]

    def _spend(self, holders: Iterable[Holder]) -> None:
        for holder in holders:
            for key in self._budgets_of(holder):
                self._left[key] = max(0, self._left[key] - 1)

    def _gang(self, fleet: Fleet, key: GangKey) -> tuple[int, Option | None]:
        """How many members it can lose singly, and the option of taking it whole."""
        if key not in self._gangs:
            gang = gang_state(fleet, key)
            held = (fleet.holders[pod.metadata.uid] for pod in gang.running)
            members = tuple(holder for holder in held if not self._is_leaving(holder))
            spare = max(0, len(members) - (gang.size or len(members)))
            whole = None
            if members and all(map(self._may_evict, members)):
                spends = Counter[Hashable](k for h in members for k in self._budgets_of(h))
                # It spends all that is spare, so no member is also taken singly.
                whole = Option(members, max(h.priority for h in members), {**spends, key: spare})
            self._gangs[key] = spare, whole
        return self._gangs[key]


class Attrition(NamedTuple):
    """Nobody is evicted: the room is kept as its holders end by themselves."""

    own_gang: GangKey | None = None
    spared: Collection[str] = ()
    """Those that have been waited for in vain."""

    def levels(self, fleet: Fleet) -> Ints:
        return np.zeros(fleet.size, np.int64)

    def offer(self, fleet: Fleet, node: NodeState) -> Offer:
        options = [
            Option((holder,), 0, {})
            for holder in node.holders.values()
            if not (holder.pinned or holder.reserved or holder.id in self.spared)
            and (holder.gang is None or holder.gang != self.own_gang)
        ]
        return Offer([], options, {})

    def emptying(self, fleet: Fleet) -> Mask:
        return np.zeros(fleet.size, np.bool_)

    def took(self, holders: Collection[Holder]) -> bool:
        return False

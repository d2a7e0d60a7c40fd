"""The node on which making room costs least."""

from typing import NamedTuple

import numpy as np

from gpuweave.shared.placement.allowance import within_quota
from gpuweave.shared.placement.blockers import hopeful_nodes
from gpuweave.shared.placement.cards import needs_by_kind
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.preemption.cover import Cost, cheapest_cover, cost_of, spend, within
from gpuweave.shared.placement.preemption.options import NOBODY, Clearing, Offer, Option
from gpuweave.shared.placement.rules.registry import RELATION_RULES, checks
from gpuweave.shared.placement.trial import Trial

# Nodes are tried with the most promising first, so a large fleet need not be searched whole.
MOST_CANDIDATES = 48
MOST_TRIALS = 128
# Past this many covers and trials in one plan, the first node that will do is taken.
_THOROUGH_UNTIL = 300


class _Cover(NamedTuple):
    stamp: int
    offer: Offer
    options: list[Option] | None
    cost: Cost


class VictimSearch:
    """Serves one plan. The members of a gang share what it has learnt of each node."""

    def __init__(self, fleet: Fleet, clearing: Clearing) -> None:
        self._fleet = fleet
        self._clearing = clearing
        self._covers: dict[Demand, dict[int, _Cover]] = {}
        self._effort = 0

    def take(self, demand: Demand) -> list[Holder] | None:
        """Holders without whom the demand certainly fits, those who are leaving anyway included.

        Their budgets are spent: the caller is to remove them.
        """
        allowed = within_quota(self._fleet, demand)
        victims = None if allowed is None or demand.draws else self._search(allowed)
        if victims and self._clearing.took(victims):
            for covers in self._covers.values():
                for row in [row for row, cover in covers.items() if cover.offer.budgets]:
                    del covers[row]
        return victims

    def _search(self, demand: Demand) -> list[Holder] | None:
        fleet = self._fleet
        levels, emptying = self._clearing.levels(fleet), self._clearing.emptying(fleet)
        rows = np.flatnonzero(((levels < NOBODY) | emptying) & hopeful_nodes(fleet, demand))
        # Where holders are leaving anyway there may be nothing to pay, so all such nodes are seen.
        rows = rows[
            np.lexsort((_card_shortage(fleet, demand)[rows], levels[rows], ~emptying[rows]))
        ]
        needs_trial = bool(demand.host_ports or demand.more_gpus) or any(
            checks(fleet, demand, RELATION_RULES)
        )
        room = Demand(demand.resources, demand.gpu)
        best: tuple[Cost, list[Holder]] | None = None
        candidates = trials = 0
        for row in rows.tolist():
            enough = candidates >= MOST_CANDIDATES or self._effort > _THOROUGH_UNTIL
            if best and not emptying[row] and (enough or best[0][:2] <= (levels[row], 1)):
                break
            _, offer, options, cost = self._cover(row, room)
            candidates += options is not None and not emptying[row]
            if options is None or (best and cost >= best[0]):
                continue
            if needs_trial:
                trials, self._effort = trials + 1, self._effort + 1
                if trials > MOST_TRIALS:
                    break
                options = _satisfy_relations(fleet, fleet.at(row)[0], demand, offer, options)
            if options is not None and (best is None or cost_of(options) < best[0]):
                best = cost_of(options), [*offer.leaving, *(h for o in options for h in o.holders)]
                if not options:
                    break
        return best[1] if best else None

    def _cover(self, row: int, room: Demand) -> _Cover:
        covers, stamp = self._covers.setdefault(room, {}), int(self._fleet.stamp[row])
        if row not in covers or covers[row].stamp != stamp:
            self._effort += 1
            node, machine = self._fleet.at(row)
            offer = self._clearing.offer(self._fleet, node)
            options = cheapest_cover(node, machine, room, offer)
            covers[row] = _Cover(stamp, offer, options, cost_of(options or ()))
        return covers[row]


def _card_shortage(fleet: Fleet, demand: Demand) -> Floats:
    """The part of the requested memory that each node's emptiest cards lack."""
    if demand.gpu is None:
        return np.zeros(fleet.size)
    need = needs_by_kind(fleet, demand.gpu)[0].take(fleet.card_kind)
    lacking = np.sort(np.maximum(1 - fleet.card_vram / need, 0), axis=0)
    shortage: Floats = lacking[: demand.gpu.count].sum(axis=0)
    return shortage


def _satisfy_relations(
    fleet: Fleet, node: NodeState, demand: Demand, offer: Offer, cover: list[Option]
) -> list[Option] | None:
    """Adds to a cover whoever else on the node is in the way, by a port or a rule about pods."""

    def fits(options: list[Option]) -> bool:
        with Trial(fleet) as trial:
            trial.remove(holder.id for holder in offer.leaving)
            trial.remove(holder.id for option in options for holder in option.holders)
            return bool(fitting_nodes(fleet, demand)[node.row])

    if fits(cover):
        return cover
    taken, budgets = [], offer.budgets
    rest = sorted(offer.options, key=lambda option: (option.priority, -len(option.holders)))
    for option in (*cover, *(option for option in rest if option not in cover)):
        if within(option, budgets):
            taken.append(option)
            budgets = spend(option, budgets)
    if not fits(taken):
        return None
    for option in sorted(taken, key=lambda option: cost_of([option]), reverse=True):
        if fits(fewer := [other for other in taken if other is not option]):
            taken = fewer
    return taken

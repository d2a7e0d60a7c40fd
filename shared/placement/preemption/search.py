"""The node on which making room costs least."""

import numpy as np

from gpuweave.shared.placement.blockers import hopeful_nodes
from gpuweave.shared.placement.cards import needs_by_kind
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, NodeState
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.preemption.cover import Cost, cheapest_cover, cost_of, spend, within
from gpuweave.shared.placement.preemption.options import NOBODY, Clearing, Offer, Option
from gpuweave.shared.placement.rules.registry import RELATION_RULES, checks
from gpuweave.shared.placement.trial import Trial

# Nodes are tried with the most promising first, so a large fleet need not be searched whole.
MOST_CANDIDATES = 48
MOST_TRIALS = 128


def find_victims(fleet: Fleet, demand: Demand, clearing: Clearing) -> list[Holder] | None:
    """Holders without whom the demand certainly fits, those who are leaving anyway included."""
    levels = clearing.levels(fleet)
    rows = np.flatnonzero((levels < NOBODY) & hopeful_nodes(fleet, demand))
    rows = rows[np.lexsort((_card_shortage(fleet, demand)[rows], levels[rows]))]
    has_relations = bool(demand.host_ports) or any(checks(fleet, demand, RELATION_RULES))
    best: tuple[Cost, list[Holder]] | None = None
    candidates = trials = 0
    for row in rows.tolist():
        if best and (candidates >= MOST_CANDIDATES or best[0][:2] <= (levels[row], 1)):
            break
        node, machine = fleet.at(row)
        offer = clearing.offer(fleet, node)
        options = cheapest_cover(node, machine, demand, offer)
        candidates += options is not None
        if options is None or (best and cost_of(options) >= best[0]):
            continue
        if has_relations:
            trials += 1
            if trials > MOST_TRIALS:
                break
            options = _satisfy_relations(fleet, node, demand, offer, options)
        if options is not None and (best is None or cost_of(options) < best[0]):
            best = cost_of(options), [*offer.leaving, *(h for o in options for h in o.holders)]
            if not options:
                break
    return best[1] if best else None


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

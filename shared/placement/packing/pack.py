"""The `pack` policy: place each request where it adds least to the capacity that will go unused.

That capacity is estimated by a potential, in cards: the sum of a term for each card (`card_harm`)
and one for each node (`node_harm`). A cost is the potential after the placement less the one
before. Both terms are tables made from the recent requests (`mix`) and from what is running short
(`scarcity`). They are made again every so often, so a decision is only look-ups.
"""

from collections.abc import Sequence

import numpy as np

from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.packing.card_harm import CardHarm
from gpuweave.shared.placement.packing.groups import Groups
from gpuweave.shared.placement.packing.mix import Mix
from gpuweave.shared.placement.packing.node_harm import NodeHarm
from gpuweave.shared.placement.packing.policy import cheapest_cards
from gpuweave.shared.placement.packing.room import (
    FREE_CARDS,
    HOST,
    IDLE,
    SPARE,
    UNTOUCHED_CARDS,
    Totals,
    card_rooms,
    host_needs,
)
from gpuweave.shared.placement.packing.scarcity import flow_of, supply_of

WAKING = 0.03
"""The cost of using a node that could otherwise be removed."""
TIE_BREAK = 0.001
"""Among equals, the fuller node."""
DRAINING = 0.15
"""For each free card of the node, where holders leave: a node that gets no more will empty."""
RELEARN_AFTER = 400
"""Arrivals, or changes to the fleet. Fewer while the mix or the fleet is small."""


class Outlook:
    """The potential, for the mix and the fleet as they were at one moment."""

    def __init__(self, fleet: Fleet, mix: Mix) -> None:
        sample, supply = mix.sample(fleet.kinds), supply_of(fleet)
        flow = flow_of(sample, supply)
        self.cards = CardHarm(sample, flow, supply)
        self.nodes = NodeHarm(sample, flow, supply, len(fleet.card_kind))
        self.weights = np.zeros(len(Totals._fields))
        """What it costs to use a node at all, by its totals."""
        self.weights[[IDLE, SPARE, FREE_CARDS]] = WAKING, TIE_BREAK, DRAINING * supply.turnover
        self._layout = len(fleet.kinds), len(fleet.card_kind)
        self._last_arrival = mix.arrivals + min(RELEARN_AFTER, mix.arrivals // 4)
        self._last_version = fleet.version + min(RELEARN_AFTER, 16 + fleet.card_kind.size // 16)

    def is_current(self, fleet: Fleet, mix: Mix) -> bool:
        return (
            mix.arrivals <= self._last_arrival
            and fleet.version <= self._last_version
            and self._layout == (len(fleet.kinds), len(fleet.card_kind))
        )


class Pack:
    def __init__(self) -> None:
        self._mix = Mix()
        self._groups = Groups()
        self._outlook: Outlook | None = None

    def observe(self, demand: Demand) -> None:
        self._mix.observe(demand)

    def costs(self, fleet: Fleet, demand: Demand, rows: Ints) -> Floats:
        outlook = self._current_outlook(fleet)
        cards, totals, group_of = self._groups.of(fleet, rows)
        costs: Floats = outlook.weights.dot(totals)
        after = totals.copy()
        after[HOST] -= np.array(host_needs(demand), np.float64)[:, None]
        if request := demand.gpu:
            harm, levels, levels_after = outlook.cards.of_taking(fleet, request, cards)
            for chosen in _lowest(harm, request.count):
                costs += harm.take(chosen)
                level = levels.take(chosen)
                after[FREE_CARDS] -= (level - levels_after.take(chosen)) / WHOLE_CARD
                after[UNTOUCHED_CARDS] -= level == WHOLE_CARD
        potential = outlook.nodes.of(np.concatenate((totals, np.maximum(after, 0.0)), axis=1))
        costs += potential[len(costs) :] - potential[: len(costs)]
        return costs.take(group_of)

    def choose_cards(
        self, fleet: Fleet, node: NodeState, demand: Demand, choices: Sequence[Sequence[int]]
    ) -> Sequence[int]:
        assert demand.gpu is not None
        count = demand.gpu.count
        if len(choices) == 1 and len(choices[0]) == count:
            return choices[0]
        rooms = card_rooms(fleet, node)
        if len({rooms[position] for choice in choices for position in choice}) == 1:
            return choices[0][:count]
        taking = self._current_outlook(fleet).cards.of_taking(fleet, demand.gpu, np.array(rooms).T)
        return cheapest_cards(choices, count, taking.harm.tolist())

    def _current_outlook(self, fleet: Fleet) -> Outlook:
        if self._outlook is None or not self._outlook.is_current(fleet, self._mix):
            self._outlook = Outlook(fleet, self._mix)
        return self._outlook


def _lowest(table: Floats, count: int) -> Ints:
    """[rank, row]: the flat indices of the `count` lowest entries in each row."""
    columns = table.argmin(axis=1)[None] if count == 1 else table.argsort(axis=1).T[:count]
    return columns + np.arange(0, table.size, table.shape[1])

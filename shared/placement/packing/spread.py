"""The `spread` policy: the emptiest node, and its emptiest cards."""

from collections.abc import Sequence

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.packing.groups import Groups
from gpuweave.shared.placement.packing.policy import cheapest_cards
from gpuweave.shared.placement.packing.room import SPARE, card_rooms


class Spread:
    def __init__(self) -> None:
        self._groups = Groups()

    def observe(self, demand: Demand) -> None:
        """Spreading learns nothing."""

    def costs(self, fleet: Fleet, demand: Demand, rows: Ints) -> Floats:
        _, totals, group_of = self._groups.of(fleet, rows)
        costs: Floats = 1 - totals[SPARE].take(group_of)
        return costs

    def choose_cards(
        self, fleet: Fleet, node: NodeState, demand: Demand, choices: Sequence[Sequence[int]]
    ) -> Sequence[int]:
        assert demand.gpu is not None
        fullness = [-min(vram, compute) for _, vram, compute in card_rooms(fleet, node)]
        return cheapest_cards(choices, demand.gpu.count, fullness)

"""The `best-fit` policy: the cards that the request leaves fullest, then the fullest node."""

from collections.abc import Sequence

import numpy as np

from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.packing.groups import Groups
from gpuweave.shared.placement.packing.policy import cheapest_cards
from gpuweave.shared.placement.packing.room import FREE_CARDS, PARTS, SPARE, card_rooms, room_after

NODE_WEIGHT = 0.01


class BestFit:
    def __init__(self) -> None:
        self._groups = Groups()

    def observe(self, demand: Demand) -> None:
        """Best fit learns nothing."""

    def costs(self, fleet: Fleet, demand: Demand, rows: Ints) -> Floats:
        cards, totals, group_of = self._groups.of(fleet, rows)
        costs: Floats = NODE_WEIGHT * (totals[FREE_CARDS] + totals[SPARE])
        if request := demand.gpu:
            costs += np.sort(_left_over(fleet, request, cards))[:, : request.count].sum(axis=1)
        return costs.take(group_of)

    def choose_cards(
        self, fleet: Fleet, node: NodeState, demand: Demand, choices: Sequence[Sequence[int]]
    ) -> Sequence[int]:
        assert demand.gpu is not None
        left = _left_over(fleet, demand.gpu, np.array(card_rooms(fleet, node)).T)
        return cheapest_cards(choices, demand.gpu.count, left.tolist())


def _left_over(fleet: Fleet, request: GpuRequest, cards: Ints) -> Floats:
    """The part of each card that would be left. 1 where the request does not fit."""
    vram, compute = room_after(fleet, request, cards)
    left = np.minimum(vram, compute) / PARTS
    return np.where(left < 0, 1.0, left)

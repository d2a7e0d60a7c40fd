"""The `best-fit` policy: the node and the cards with the least room to spare."""

from collections.abc import Sequence

import numpy as np

from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints, NodeState


class BestFit:
    def observe(self, demand: Demand) -> None:
        """Best fit learns nothing."""

    def costs(self, fleet: Fleet, demand: Demand, rows: Ints) -> Floats:
        spare: Floats = fleet.card_compute[:, rows].sum(axis=0) / np.float64(WHOLE_CARD)
        return spare

    def choose_cards(
        self, fleet: Fleet, node: NodeState, demand: Demand, choices: Sequence[Sequence[int]]
    ) -> Sequence[int]:
        assert demand.gpu is not None
        return sorted(choices[0], key=node.free_vram.__getitem__)[: demand.gpu.count]

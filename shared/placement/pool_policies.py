"""One policy for a fleet whose pools each have their own."""

from collections.abc import Sequence

import numpy as np

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.packing.policies import DEFAULT_POLICY, POLICIES


class PoolPolicies:
    """Each policy ranks its own nodes. The default one then judges between their favourites."""

    def __init__(self) -> None:
        self.by_name = {name: make() for name, make in POLICIES.items()}
        self._names = list(self.by_name)
        self._default = self.by_name[DEFAULT_POLICY]

    def observe(self, demand: Demand) -> None:
        for policy in self.by_name.values():
            policy.observe(demand)

    def costs(self, fleet: Fleet, demand: Demand, rows: Ints) -> Floats:
        ids = fleet.by_machine("policy", lambda m: self._names.index(m.policy), np.int8).take(rows)
        if not np.count_nonzero(ids != ids[0]):
            return self.by_name[self._names[ids[0]]].costs(fleet, demand, rows)
        costs = np.zeros(len(rows))
        for index in np.unique(ids).tolist():
            own_rows = rows[ids == index]
            own = self.by_name[self._names[index]].costs(fleet, demand, own_rows)
            favourite = own_rows[[own.argmin()]]
            costs[ids == index] = own - own.min() + self._default.costs(fleet, demand, favourite)
        return costs

    def choose_cards(
        self, fleet: Fleet, node: NodeState, demand: Demand, choices: Sequence[Sequence[int]]
    ) -> Sequence[int]:
        assert node.machine is not None
        return self.by_name[node.machine.policy].choose_cards(fleet, node, demand, choices)

"""Why a demand fits no node: counted by cause, and node by node."""

import numpy as np
from msgspec.structs import replace

from gpuweave.shared.api.reasons import NodeVerdict
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.rules.registry import checks

# Any node that time could cure is nearer than one that it could not.
_LASTING_PENALTY = 100


class Explanation:
    """Valid until the fleet changes."""

    def __init__(self, fleet: Fleet, demand: Demand) -> None:
        self._fleet = fleet
        self._shortfalls = [s for check in checks(fleet, demand) for s in check.shortfalls()]
        self._rows = np.flatnonzero(fleet.present)
        distance = np.zeros(fleet.size)
        lasting = np.zeros(fleet.size, np.bool_)
        for shortfall in self._shortfalls:
            distance += shortfall.gap
            if shortfall.lasting is not None:
                lasting |= shortfall.lasting
        self._distance = (distance + _LASTING_PENALTY * lasting)[self._rows]
        self.nodes = len(self._rows)
        self.fitting = int((self._distance == 0).sum())
        self.never_fits = self.nodes > 0 and bool(lasting[self._rows].all())

    def verdicts(self, start: int = 0, stop: int | None = None) -> list[NodeVerdict]:
        """Nodes that fit, then the nearest misses."""
        rows = self._rows[np.argsort(self._distance, kind="stable")[start:stop]]
        return [self._verdict(row) for row in rows.tolist()]

    def summary(self) -> str:
        if not self.nodes:
            return "0/0 nodes fit: the cluster has no nodes."
        counts = (
            (int(np.count_nonzero(shortfall.gap[self._rows])), shortfall.phrase)
            for shortfall in self._shortfalls
        )
        causes = ", ".join(f"{count} {phrase}" for count, phrase in counts if count)
        text = f"{self.fitting}/{self.nodes} nodes fit{': ' if causes else ''}{causes}."
        if self.fitting:
            return text
        nearest = self._verdict(int(self._rows[self._distance.argmin()]))
        text += f" Nearest is {nearest.node}: {'; '.join(m.message for m in nearest.misses)}."
        if self.never_fits:
            text += " It can never fit these nodes, even when they are empty."
        return text

    def _verdict(self, row: int) -> NodeVerdict:
        node, machine = self._fleet.at(row)
        misses = tuple(s.describe(node, machine) for s in self._shortfalls if s.gap[row])
        if kept := next((holder for holder in node.holders.values() if holder.reserved), None):
            note = f" (counting room kept for {kept.namespace}/{kept.name})"
            misses = tuple(replace(m, message=m.message + note) if m.used else m for m in misses)
        return NodeVerdict(node=node.name, misses=misses)

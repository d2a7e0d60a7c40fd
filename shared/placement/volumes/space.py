"""The largest volume of one class that its driver says it can make for each node."""

from collections.abc import Iterable

import numpy as np

from gpuweave.shared.api.storage import StorageCapacity
from gpuweave.shared.placement.volumes.groups import Groups
from gpuweave.shared.placement.volumes.topology import LabelTable


class Space:
    def __init__(self, capacities: Iterable[StorageCapacity], nodes: LabelTable) -> None:
        self.nodes = nodes
        self.largest = np.zeros(nodes.size, np.int64)
        self._offers: Groups[int, int] = Groups()
        for capacity in capacities:
            self.changed(capacity, True)

    def changed(self, capacity: StorageCapacity, present: bool) -> None:
        if capacity.node_topology is None:
            return
        size = capacity.largest_volume if present else None
        for row in self.nodes.find((capacity.node_topology.requirements(),)).tolist():
            self._offers.file(row, capacity.metadata.key, size)
            self.largest[row] = max(self._offers[row].values(), default=0)

"""Finds what a selector selects without trying everything: a local volume costs one look-up."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from gpuweave.shared.api.selectors import Selector, selects
from gpuweave.shared.placement.fleet import Fleet, Ints, Mask
from gpuweave.shared.placement.volumes.reach import Reach

_REMEMBERED_REACHES = 8192


class LabelTable:
    """The labels of numbered things. It never changes, so `find` remembers its answers."""

    def __init__(self, labels: Mapping[int, Mapping[str, str]], size: int) -> None:
        self.labels = labels
        self.size = size
        self.find = lru_cache(_REMEMBERED_REACHES)(self._find)
        self._by_value: dict[str, dict[str | None, list[int]]] = {}

    def mask(self, reach: Reach) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        mask[self.find(reach)] = True
        return mask

    def _find(self, reach: Reach) -> Ints:
        found = {
            number
            for selector in reach
            for number in self._candidates(selector)
            if selects(selector, self.labels[number])
        }
        return np.fromiter(found, np.int64, len(found))

    def _candidates(self, selector: Selector) -> Iterable[int]:
        options = [
            [self._having(r.key).get(value, []) for value in r.values]
            for r in selector
            if r.operator == "In"
        ]
        if not options:
            return self.labels
        fewest = min(options, key=lambda lists: sum(map(len, lists)))
        return (number for numbers in fewest for number in numbers)

    def _having(self, key: str) -> dict[str | None, list[int]]:
        if key not in self._by_value:
            by_value = self._by_value[key] = {}
            for number, labels in self.labels.items():
                by_value.setdefault(labels.get(key), []).append(number)
        return self._by_value[key]


class Topology:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._table = LabelTable({}, 0)
        self._seen = 0

    def nodes(self) -> LabelTable:
        """By row. It stays the same object until a node comes, goes or changes its labels."""
        fleet = self._fleet
        if self._seen != fleet.machines_version or self._table.size != fleet.size:
            self._seen = fleet.machines_version
            labels = {node.row: machine.labels for node, machine in fleet.machines()}
            if labels != self._table.labels or self._table.size != fleet.size:
                self._table = LabelTable(labels, fleet.size)
        return self._table

"""Entries in numbered slots, found by their features."""

from array import array
from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from gpuweave.shared.placement.fleet import Ints, Mask

T = TypeVar("T")


class _Slots:
    """A set that numpy can read without a loop."""

    __slots__ = ("items", "positions")

    def __init__(self) -> None:
        self.items = array("q")
        self.positions: dict[int, int] = {}

    def add(self, slot: int) -> None:
        self.positions[slot] = len(self.items)
        self.items.append(slot)

    def remove(self, slot: int) -> None:
        position, last = self.positions.pop(slot), self.items.pop()
        if last != slot:
            self.items[position] = last
            self.positions[last] = position


class Table(Generic[T]):
    """Keeps nothing of a query, and nothing of an entry that has gone."""

    def __init__(self) -> None:
        self.entries: dict[int, T] = {}
        self.used: Mask = np.zeros(0, np.bool_)
        self.rows: Ints = np.zeros(0, np.int64)
        """By slot: the fleet's row for the entry's node."""
        self._features: dict[int, Collection[Hashable]] = {}
        self._having: dict[Hashable, _Slots] = {}
        self._spare: list[int] = []

    def add(self, entry: T, row: int, features: Collection[Hashable]) -> int:
        """`features` has no repeats. Returns the slot."""
        if not self._spare:
            size = len(self.used)
            more = max(16, size // 4)
            self._spare.extend(reversed(range(size, size + more)))
            self.used, self.rows = np.pad(self.used, (0, more)), np.pad(self.rows, (0, more))
        slot = self._spare.pop()
        self.entries[slot], self._features[slot] = entry, features
        self.used[slot], self.rows[slot] = True, row
        for feature in features:
            slots = self._having.get(feature)
            if slots is None:
                slots = self._having[feature] = _Slots()
            slots.add(slot)
        return slot

    def remove(self, slot: int) -> None:
        del self.entries[slot]
        self.used[slot] = False
        self._spare.append(slot)
        for feature in self._features.pop(slot):
            slots = self._having[feature]
            slots.remove(slot)
            if not slots.items:
                del self._having[feature]

    def slots(self, feature: Hashable) -> Ints | None:
        """None if no entry has the feature."""
        slots = self._having.get(feature)
        return None if slots is None else np.array(slots.items)

    def having_any(self, features: Iterable[Hashable]) -> Mask:
        mask = np.zeros(len(self.used), np.bool_)
        for feature in features:
            if (slots := self.slots(feature)) is not None:
                mask[slots] = True
        return mask

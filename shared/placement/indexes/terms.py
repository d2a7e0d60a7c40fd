"""The affinity terms of the pods that hold room: which of them select a newcomer?

A term is filed under each label that it asks for or forbids. It selects a pod whose labels meet
it once for each key that it asks for, and never under a forbidden one.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.selectors import Requirement, Selector
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints, Mask
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.indexes.table import Table
from gpuweave.shared.placement.relations import Relations, Term

# A pod's namespace, and that namespace's labels, count as labels of its own under these keys.
_NAMESPACE, _NAMESPACE_LABEL = "in namespace", "namespace label "
_ASKS, _FORBIDS, _TOPOLOGY = range(3)


class Found(NamedTuple):
    """Terms with one topology key."""

    topology_key: str
    slots: Ints


class Terms(ABC):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._table: Table[tuple[Holder, Term]] = Table()
        self._slots: dict[str, list[int]] = {}
        self._keys_asked: Ints = np.zeros(0, np.int64)
        self._weights: Floats = np.zeros(0)

    @abstractmethod
    def weighted(self, relations: Relations) -> Iterable[tuple[Term, int]]:
        """The terms that this index keeps."""

    def add(self, holder: Holder, row: int) -> None:
        if holder.relations is None:
            return
        for term, weight in self.weighted(holder.relations):
            for selector in _alternatives(term):
                keys_asked, features = _filing(selector)
                features.add((_TOPOLOGY, term.topology_key))
                slot = self._table.add((holder, term), row, features)
                if more := len(self._table.used) - len(self._weights):
                    self._keys_asked = np.pad(self._keys_asked, (0, more))
                    self._weights = np.pad(self._weights, (0, more))
                self._keys_asked[slot], self._weights[slot] = keys_asked, weight
                self._slots.setdefault(holder.id, []).append(slot)

    def remove(self, holder: Holder, row: int) -> None:
        for slot in self._slots.pop(holder.id, ()):
            self._table.remove(slot)

    def selecting(self, demand: Demand) -> list[Found]:
        if not self._slots or not demand.namespace:
            return []
        table = self._table
        unmet = self._keys_asked.copy()
        for key, value in self._labels(demand):
            for side, step in ((_ASKS, -1), (_FORBIDS, 1)):
                for feature in ((side, key, value), (side, key)):
                    if (slots := table.slots(feature)) is not None:
                        unmet[slots] += step
        left = table.used & (unmet == 0)
        found = []
        while left.any():
            key = table.entries[int(left.argmax())][1].topology_key
            same_key = table.having_any([(_TOPOLOGY, key)])
            found.append(Found(key, np.flatnonzero(left & same_key)))
            left &= ~same_key
        return sorted(found, key=lambda terms: terms.topology_key)

    def weight_per_node(self, found: Found) -> Floats:
        rows, weights = self._table.rows.take(found.slots), self._weights.take(found.slots)
        return np.bincount(rows, weights, self._fleet.size).astype(np.float64, copy=False)

    def one_on(self, found: Found, nodes: Mask) -> tuple[Holder, Term]:
        """The first by name, so that a message does not change for nothing."""
        slots = found.slots[nodes.take(self._table.rows.take(found.slots))].tolist()
        entries = (self._table.entries[slot] for slot in slots)
        return min(entries, key=lambda entry: (entry[0].namespace, entry[0].name, entry[1].pods))

    def _labels(self, demand: Demand) -> Iterator[tuple[str, str]]:
        yield from demand.labels
        yield _NAMESPACE, demand.namespace
        for key, value in self._fleet.facts.namespace_labels.get(demand.namespace, {}).items():
            yield _NAMESPACE_LABEL + key, value


def _alternatives(term: Term) -> Iterator[Selector]:
    """No pod meets both, so that a weight counts once."""
    if term.namespaces:
        yield (*term.selector, Requirement(_NAMESPACE, "In", term.namespaces))
    if term.namespace_selector is not None:
        labelled = (
            Requirement(_NAMESPACE_LABEL + r.key, r.operator, r.values)
            for r in term.namespace_selector
        )
        unnamed = [Requirement(_NAMESPACE, "NotIn", term.namespaces)] if term.namespaces else []
        yield (*term.selector, *labelled, *unnamed)


def _filing(selector: Selector) -> tuple[int, set[Hashable]]:
    """How many keys the selector asks for, and the features to file it under."""
    features: set[Hashable] = set()
    asked: dict[str, set[str] | None] = {}
    for requirement in selector:
        key, values = requirement.key, requirement.values
        if requirement.negative:
            features.update([(_FORBIDS, key, value) for value in values] or [(_FORBIDS, key)])
        elif values:
            earlier = asked.get(key)
            asked[key] = set(values) if earlier is None else earlier.intersection(values)
        else:
            asked.setdefault(key, None)
    for key, allowed in asked.items():
        features.update([(_ASKS, key)] if allowed is None else [(_ASKS, key, v) for v in allowed])
    return len(asked), features

"""The pods that hold room, by label: which of them does a term select?"""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from gpuweave.shared.placement.fleet import Fleet, Ints, Mask
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.indexes.table import Table
from gpuweave.shared.placement.relations import Term

# No label's key has a space.
_NAMESPACE, _LEAVING, _RESERVED = "in namespace", "is leaving", "is reserved"


class Pods:
    """Masks are by slot, and valid until the fleet changes."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._table: Table[Holder] = Table()
        self._slots: dict[str, int] = {}
        self._namespaces: Counter[str] = Counter()

    def add(self, holder: Holder, row: int) -> None:
        if holder.kind != "pod":
            return
        features: list[Hashable] = [*holder.labels, *holder.labels.items()]
        features.append((_NAMESPACE, holder.namespace))
        if holder.leaving:
            features.append(_LEAVING)
        if holder.reserved:
            features.append(_RESERVED)
        self._slots[holder.id] = self._table.add(holder, row, features)
        self._namespaces[holder.namespace] += 1

    def remove(self, holder: Holder, row: int) -> None:
        if holder.kind != "pod":
            return
        self._table.remove(self._slots.pop(holder.id))
        self._namespaces[holder.namespace] -= 1
        if not self._namespaces[holder.namespace]:
            del self._namespaces[holder.namespace]

    def selected(self, term: Term) -> Mask:
        mask = self._in_namespaces(term)
        for requirement in term.selector:
            key, values = requirement.key, requirement.values
            found = self._table.having_any([(key, value) for value in values] or [key])
            mask &= ~found if requirement.negative else found
        return mask

    def leaving(self) -> Mask:
        return self._table.having_any([_LEAVING])

    def reserved(self) -> Mask:
        return self._table.having_any([_RESERVED])

    def per_node(self, pods: Mask) -> Ints:
        return np.bincount(self._table.rows[pods], minlength=self._fleet.size)

    def one_on(self, pods: Mask, nodes: Mask) -> Holder:
        """The first by name, so that a message does not change for nothing."""
        slots = np.flatnonzero(pods & nodes.take(self._table.rows)).tolist()
        return min((self._table.entries[s] for s in slots), key=lambda h: (h.namespace, h.name))

    def _in_namespaces(self, term: Term) -> Mask:
        if term.namespace_selector == ():
            return self._table.used.copy()
        names = term.namespaces
        if term.namespace_selector is not None:
            labels = self._fleet.facts.namespace_labels
            names = tuple(n for n in self._namespaces if term.covers(n, labels.get(n, {})))
        return self._table.having_any((_NAMESPACE, name) for name in names)

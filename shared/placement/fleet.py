"""Every node and its holders, with the free amounts laid out as arrays, one row a node."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuweave.shared.placement.facts import Facts
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import CardKind, Machine
from gpuweave.shared.placement.node_state import NodeState

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_MEMO_SIZE = 1024
_RESOURCES_KEPT = 64
_RECENT_GRANTS = 500


class Index(Protocol):
    """A rule's own view of the holders, which the fleet keeps current."""

    def __init__(self, fleet: "Fleet") -> None: ...

    def add(self, holder: Holder, row: int) -> None: ...

    def remove(self, holder: Holder, row: int) -> None: ...


SomeIndex = TypeVar("SomeIndex", bound=Index)


class Fleet:
    """All arrays have `size` rows. A row with no machine is never `open`."""

    def __init__(self) -> None:
        self.nodes: dict[str, NodeState] = {}
        self.holders: dict[str, Holder] = {}
        self.facts = Facts()
        self.rows: list[NodeState | None] = []
        self.size = 0
        self.version = 0
        """Grows with every change. `stamp` has the version of each row's last one."""
        self.machines_version = 0
        self.leaving = 0.0
        """Of the recent comings and goings on cards, the part that were goings."""
        self.stamp: Ints = np.zeros(0, np.int64)
        self.machine_stamp: Ints = np.zeros(0, np.int64)
        self.present: Mask = np.zeros(0, np.bool_)
        self.open: Mask = np.zeros(0, np.bool_)
        """Present, ready and not closed."""
        self.kinds: list[CardKind | None] = [None]
        """Kind 0 stands for no card, or one that cannot be granted."""
        self.card_kind: Ints = np.zeros((0, 0), np.int64)
        """Like the next two, indexed [card position, row]."""
        self.card_vram: Ints = np.zeros((0, 0), np.int64)
        self.card_compute: Ints = np.zeros((0, 0), np.int64)
        self.node_kind: Ints = np.zeros(0, np.int64)
        """The kind of all the node's cards, unless the row is one of `mixed_rows`."""
        self.mixed_rows: set[int] = set()
        self._kind_ids: dict[CardKind, int] = {}
        self._free: dict[str, Ints] = {}
        self._spare_rows: list[int] = []
        self._indexes: dict[type[Index], Index] = {}
        self._memo: dict[Hashable, tuple[int, NDArray[Any]]] = {}

    def machines(self) -> Iterator[tuple[NodeState, Machine]]:
        return ((node, node.machine) for node in self.nodes.values() if node.machine)

    def at(self, row: int) -> tuple[NodeState, Machine]:
        """The node in a `present` row."""
        node = self.rows[row]
        assert node is not None and node.machine is not None
        return node, node.machine

    def set_machine(self, name: str, machine: Machine | None) -> bool:
        """Adds, changes or removes a node. Its holders stay. Says whether anything changed."""
        node = self.nodes.get(name)
        if machine == (node.machine if node else None):
            return False
        node = self._node(name)
        node.set_machine(machine)
        cards = len(machine.cards) if machine else 0
        if cards > len(self.card_kind):
            self._resize(self.size, cards)
        self.machines_version = self.machine_stamp[node.row] = self.version + 1
        self._changed(node)
        return True

    def set_closed(self, name: str, closed: bool) -> None:
        node = self._node(name)
        node.closed = closed
        self._changed(node)

    def add(self, holder: Holder) -> None:
        """Adds a holder, or replaces the one with its id."""
        if self._take_out(holder.id) is None and holder.slices:
            self.leaving -= self.leaving / _RECENT_GRANTS
        node = self._node(holder.node)
        self.holders[holder.id] = node.holders[holder.id] = holder
        for index in self._indexes.values():
            index.add(holder, node.row)
        self._changed(node)

    def remove(self, holder_id: str) -> Holder | None:
        holder = self._take_out(holder_id)
        if holder is not None and holder.slices:
            self.leaving += (1 - self.leaving) / _RECENT_GRANTS
        return holder

    def _take_out(self, holder_id: str) -> Holder | None:
        holder = self.holders.pop(holder_id, None)
        if holder is not None:
            node = self.nodes[holder.node]
            del node.holders[holder_id]
            for index in self._indexes.values():
                index.remove(holder, node.row)
            self._changed(node)
        return holder

    def index(self, kind: type[SomeIndex]) -> SomeIndex:
        """Built on first use, so that an index costs nothing until some pod needs it."""
        index = self._indexes.get(kind)
        if index is None:
            index = self._indexes[kind] = kind(self)
            for holder in self.holders.values():
                index.add(holder, self.nodes[holder.node].row)
        return cast(SomeIndex, index)

    def free(self, resource: str) -> Ints:
        """What is left of a resource on each node."""
        column = self._free.get(resource)
        if column is None:
            column = np.zeros(self.size, np.int64)
            for node, machine in self.machines():
                column[node.row] = _left(node, machine, resource)
            # Pods may name any resource, but only those that nodes have are worth keeping current.
            if column.any():
                if len(self._free) >= _RESOURCES_KEPT:
                    self._free.clear()
                self._free[resource] = column
        return column

    def by_machine(
        self, key: Hashable, compute: Callable[[Machine], Any], dtype: DTypeLike = np.bool_
    ) -> NDArray[Any]:
        """`compute` of each machine, remembered under `key` until that machine changes.

        The array is shared: do not write to it.
        """
        return self._column(
            key,
            lambda _, machine: compute(machine),
            dtype,
            self.machine_stamp,
            self.machines_version,
        )

    def by_node(
        self, key: Hashable, compute: Callable[[NodeState, Machine], Any], dtype: DTypeLike
    ) -> NDArray[Any]:
        """Like `by_machine`, but also computed again when a node's holders change."""
        return self._column(key, compute, dtype, self.stamp, self.version)

    def _column(
        self,
        key: Hashable,
        compute: Callable[[NodeState, Machine], Any],
        dtype: DTypeLike,
        stamps: Ints,
        version: int,
    ) -> NDArray[Any]:
        seen, column = self._memo.pop(key, (0, None))
        if column is None or len(column) != self.size:
            seen, column = 0, np.zeros(self.size, dtype)
        if seen != version:
            for row in np.flatnonzero(stamps > seen).tolist():
                node = self.rows[row]
                column[row] = compute(node, node.machine) if node and node.machine else 0
        self._memo[key] = version, column
        if len(self._memo) > _MEMO_SIZE:
            del self._memo[next(iter(self._memo))]
        return column

    def _node(self, name: str) -> NodeState:
        node = self.nodes.get(name)
        if node is None:
            if not self._spare_rows:
                self._resize(self.size + max(8, self.size // 8), len(self.card_kind))
            node = self.nodes[name] = NodeState(name, self._spare_rows.pop())
            self.rows[node.row] = node
        return node

    def _resize(self, size: int, cards: int) -> None:
        more = size - self.size
        self._spare_rows.extend(reversed(range(self.size, size)))
        self.rows.extend([None] * more)
        self.size = size
        self.stamp = np.pad(self.stamp, (0, more))
        self.machine_stamp = np.pad(self.machine_stamp, (0, more))
        self.present = np.pad(self.present, (0, more))
        self.open = np.pad(self.open, (0, more))
        self.node_kind = np.pad(self.node_kind, (0, more))
        self.card_kind, self.card_vram, self.card_compute = (
            np.pad(table, ((0, cards - len(table)), (0, more)))
            for table in (self.card_kind, self.card_vram, self.card_compute)
        )
        self._free.clear()

    def _changed(self, node: NodeState) -> None:
        other_owner = node.other_owner
        node.derive()
        row, machine = node.row, node.machine
        self.version += 1
        self.stamp[row] = self.version
        self.present[row] = machine is not None
        self.open[row] = machine is not None and machine.ready and not node.closed
        for resource, column in self._free.items():
            column[row] = _left(node, machine, resource) if machine else 0
        if self.machine_stamp[row] == self.version or node.other_owner != other_owner:
            self._set_kinds(node)
        padding = [0] * (len(self.card_kind) - len(node.free_vram))
        self.card_vram[:, row] = node.free_vram + padding
        self.card_compute[:, row] = node.free_compute + padding
        if machine is None and not node.holders and not node.closed:
            del self.nodes[node.name]
            self.rows[row] = None
            self._spare_rows.append(row)

    def _set_kinds(self, node: NodeState) -> None:
        cards = node.machine.cards if node.machine else ()
        kinds = [self._kind_id(c.kind) if c.healthy and not node.other_owner else 0 for c in cards]
        self.card_kind[:, node.row] = kinds + [0] * (len(self.card_kind) - len(kinds))
        self.node_kind[node.row] = kinds[0] if kinds else 0
        if len(set(kinds)) > 1:
            self.mixed_rows.add(node.row)
        else:
            self.mixed_rows.discard(node.row)

    def _kind_id(self, kind: CardKind) -> int:
        if kind not in self._kind_ids:
            self._kind_ids[kind] = len(self.kinds)
            self.kinds.append(kind)
        return self._kind_ids[kind]


def _left(node: NodeState, machine: Machine, resource: str) -> int:
    # Pods that name their node can ask for more, together, than 64 bits hold.
    return max(machine.allocatable.get(resource, 0) - node.used.get(resource, 0), -(1 << 60))

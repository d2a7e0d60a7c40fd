"""Nodes that have the same room, held as one group, so that a policy scores them once.

A packed fleet is mostly empty nodes and full ones, so it has far fewer groups than nodes.
"""

from typing import NamedTuple

import numpy as np

from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.packing.room import NO_ROOM, NodeRoom, Totals, node_room


class Candidates(NamedTuple):
    """The groups of some rows."""

    cards: Ints
    """[field of CardRoom, group, card]."""
    totals: Floats
    """[field of Totals, group]."""
    group_of: Ints
    """For each of the rows."""


class Groups:
    """A row is looked at again only when it is asked about and has changed."""

    def __init__(self) -> None:
        self._cards: Ints = np.zeros((len(NO_ROOM), 0, 1), np.int64)
        self._totals: Floats = np.zeros((len(Totals._fields), 0))
        self._group_of: Ints = np.zeros(0, np.int64)
        self._stamp: Ints = np.zeros(0, np.int64)
        self._ids: dict[NodeRoom, int] = {}
        self._rooms: dict[int, NodeRoom] = {}
        self._members: list[int] = []
        self._unused: list[int] = []

    def of(self, fleet: Fleet, rows: Ints) -> Candidates:
        if len(self._stamp) < fleet.size or self._cards.shape[2] < len(fleet.card_kind):
            self._grow(fleet)
        for row in rows[(fleet.stamp != self._stamp).take(rows)].tolist():
            self._regroup(fleet, row)
        group_of = self._group_of.take(rows)
        index = np.zeros(len(self._members), np.int64)
        index[group_of] = 1
        groups = index.nonzero()[0]
        index[groups] = np.arange(len(groups))
        return Candidates(
            self._cards.take(groups, axis=1),
            self._totals.take(groups, axis=1),
            index.take(group_of),
        )

    def _grow(self, fleet: Fleet) -> None:
        more = fleet.size - len(self._stamp)
        more_cards = max(0, len(fleet.card_kind) - self._cards.shape[2])
        self._cards = np.pad(self._cards, ((0, 0), (0, more), (0, more_cards)))
        self._totals = np.pad(self._totals, ((0, 0), (0, more)))
        self._group_of = np.pad(self._group_of, (0, more), constant_values=-1)
        self._stamp = np.pad(self._stamp, (0, more))

    def _regroup(self, fleet: Fleet, row: int) -> None:
        old = self._group_of.item(row)
        if old >= 0:
            self._members[old] -= 1
            if not self._members[old]:
                del self._ids[self._rooms.pop(old)]
                self._unused.append(old)
        room = node_room(fleet, row)
        group = self._ids.get(room)
        if group is None:
            group = self._new_group(room)
        self._members[group] += 1
        self._group_of[row] = group
        self._stamp[row] = fleet.stamp[row]

    def _new_group(self, room: NodeRoom) -> int:
        if not self._unused:
            self._unused.append(len(self._members))
            self._members.append(0)
        group = self._ids[room] = self._unused.pop()
        self._rooms[group] = room
        padding = (NO_ROOM,) * (self._cards.shape[2] - len(room.cards))
        self._cards[:, group].T[:] = room.cards + padding
        self._totals[:, group] = room.totals
        return group

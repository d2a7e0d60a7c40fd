"""The pods that wait, highest priority first and then oldest first. No I/O.

Pods wait in groups: a gang, or else all pods with equal demands. When a group's first pod cannot
be placed the whole group is parked, so a backlog that cannot fit costs one decision.
"""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gpuweave.shared.api.gang import GangKey
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.blockers import Blocker
from gpuweave.shared.placement.demand import Demand

Group = Demand | GangKey | str
"""A UID stands for a pod that has left its equals, because room is kept for it."""


class Waiting(NamedTuple):
    """Sorts in the order of service."""

    negative_priority: int
    created: str
    arrival: int
    serial: int
    uid: str
    key: str
    demand: Demand
    group: Group


class Queue:
    def __init__(self) -> None:
        self._entries: dict[str, Waiting] = {}
        self._groups: dict[Group, list[Waiting]] = {}
        self._blockers: dict[Group, Blocker] = {}
        self._parked: dict[Blocker, dict[Group, None]] = {blocker: {} for blocker in Blocker}
        self._newcomers: dict[Group, dict[str, Waiting]] = {}
        # The head of each group that is not parked, among stale entries.
        self._heads: list[Waiting] = []
        self._serials = itertools.count()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, uid: str) -> Waiting | None:
        return self._entries.get(uid)

    def members(self, group: Group) -> list[Waiting]:
        """In order. The list is shared: do not change it, or the queue while reading it."""
        return self._groups.get(group, [])

    def put(self, pod: Pod, demand: Demand, group: Group) -> Waiting:
        """Adds the pod, or changes its entry. It keeps its place in line."""
        metadata = pod.metadata
        old = self._entries.get(metadata.uid)
        if old is not None and (old.demand, old.group) == (demand, group):
            return old
        self.remove(metadata.uid)
        serial = next(self._serials)
        order = (
            -pod.spec.priority,
            metadata.creation_timestamp or "",
            old.arrival if old else serial,
        )
        entry = Waiting(*order, serial, metadata.uid, metadata.key, demand, group)
        self._entries[entry.uid] = entry
        members = self._groups.setdefault(group, [])
        bisect.insort(members, entry)
        if group not in self._blockers:
            self._newcomers.setdefault(group, {})[entry.uid] = entry
        if members[0] is entry:
            self._offer(group)
        return entry

    def remove(self, uid: str) -> None:
        entry = self._entries.pop(uid, None)
        if entry is None:
            return
        group, members = entry.group, self._groups[entry.group]
        position = bisect.bisect_left(members, entry)
        del members[position]
        self._newcomers.get(group, {}).pop(uid, None)
        if not members:
            del self._groups[group]
            self._unpark(group)
            self._newcomers.pop(group, None)
        elif position == 0:
            self._offer(group)

    def first(self) -> Waiting | None:
        """The next pod to decide. It stays first until it is removed or its group is parked."""
        while self._heads:
            head = self._heads[0]
            if self._entries.get(head.uid) is head and head.group not in self._blockers:
                return head
            heapq.heappop(self._heads)
        return None

    def park(self, group: Group, blocker: Blocker) -> list[Waiting]:
        """Returns the members that have not been parked before."""
        self._unpark(group)
        self._blockers[group] = blocker
        self._parked[blocker][group] = None
        return list(self._newcomers.pop(group, {}).values())

    def heads(self) -> Iterator[Waiting]:
        """The first pod of each group, parked or not."""
        return (members[0] for members in self._groups.values())

    def is_parked(self, group: Group) -> bool:
        return group in self._blockers

    def parked(self, blockers: Iterable[Blocker] = Blocker) -> Iterator[list[Waiting]]:
        return (self._groups[group] for blocker in blockers for group in self._parked[blocker])

    def wake(self, group: Group) -> None:
        if self._unpark(group):
            self._offer(group)

    def wake_where(
        self, blockers: Iterable[Blocker], may_fit: Callable[[list[Waiting]], bool]
    ) -> None:
        for members in list(filter(may_fit, self.parked(blockers))):
            self.wake(members[0].group)

    def _unpark(self, group: Group) -> bool:
        blocker = self._blockers.pop(group, None)
        if blocker is not None:
            del self._parked[blocker][group]
        return blocker is not None

    def _offer(self, group: Group) -> None:
        if group in self._blockers:
            return
        heapq.heappush(self._heads, self._groups[group][0])
        # A standby never calls `first`, which is what drops stale entries.
        if len(self._heads) > 2 * len(self._groups) + 64:
            active = (members for g, members in self._groups.items() if g not in self._blockers)
            self._heads = sorted(members[0] for members in active)

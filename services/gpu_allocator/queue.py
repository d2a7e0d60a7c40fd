"""The pods that wait, highest priority first and then oldest first. No I/O.

Pods with equal demands form a class. When one of them fits nowhere the whole class is parked, so
a backlog that cannot fit costs one decision, and not one for each pod.
"""

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.demand import Demand


class Waiting(NamedTuple):
    """Sorts in the order of service."""

    negative_priority: int
    created: str
    arrival: int
    uid: str
    key: str
    demand: Demand


class Queue:
    def __init__(self) -> None:
        self._entries: dict[str, Waiting] = {}
        self._classes: dict[Demand, list[Waiting]] = {}
        self._parked: dict[Demand, None] = {}
        self._newcomers: dict[Demand, dict[str, Waiting]] = {}
        # The head of each class that is not parked, among stale entries.
        self._heads: list[Waiting] = []
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, uid: str) -> Waiting | None:
        return self._entries.get(uid)

    def put(self, pod: Pod, demand: Demand) -> Waiting:
        """Adds the pod, or moves it to the class of its changed demand."""
        metadata = pod.metadata
        old = self._entries.get(metadata.uid)
        if old is not None and old.demand == demand:
            return old
        self.remove(metadata.uid)
        arrival = next(self._arrivals)
        created = metadata.creation_timestamp or ""
        entry = Waiting(-pod.spec.priority, created, arrival, metadata.uid, metadata.key, demand)
        self._entries[entry.uid] = entry
        members = self._classes.setdefault(demand, [])
        bisect.insort(members, entry)
        if demand not in self._parked:
            self._newcomers.setdefault(demand, {})[entry.uid] = entry
        if members[0] is entry:
            self._offer(demand)
        return entry

    def remove(self, uid: str) -> None:
        entry = self._entries.pop(uid, None)
        if entry is None:
            return
        members = self._classes[entry.demand]
        position = bisect.bisect_left(members, entry)
        del members[position]
        self._newcomers.get(entry.demand, {}).pop(uid, None)
        if not members:
            del self._classes[entry.demand]
            self._parked.pop(entry.demand, None)
            self._newcomers.pop(entry.demand, None)
        elif position == 0:
            self._offer(entry.demand)

    def first(self) -> Waiting | None:
        """The next pod to decide. It stays first until it is removed or its class is parked."""
        while self._heads:
            head = self._heads[0]
            if self._entries.get(head.uid) is head and head.demand not in self._parked:
                return head
            heapq.heappop(self._heads)
        return None

    def park(self, demand: Demand) -> list[Waiting]:
        """Returns the members that have not been parked before."""
        self._parked[demand] = None
        return list(self._newcomers.pop(demand, {}).values())

    def is_parked(self, demand: Demand) -> bool:
        return demand in self._parked

    def parked(self) -> Iterator[Waiting]:
        return (entry for demand in self._parked for entry in self._classes[demand])

    def wake(self, may_fit: Callable[[Demand], bool]) -> None:
        for demand in [demand for demand in self._parked if may_fit(demand)]:
            del self._parked[demand]
            self._offer(demand)

    def _offer(self, demand: Demand) -> None:
        if demand in self._parked:
            return
        heapq.heappush(self._heads, self._classes[demand][0])
        # A standby never calls `first`, which is what drops stale entries.
        if len(self._heads) > 2 * len(self._classes) + 64:
            active = (members for d, members in self._classes.items() if d not in self._parked)
            self._heads = sorted(members[0] for members in active)

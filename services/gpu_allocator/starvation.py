"""Notices a large pod or gang that smaller, younger ones keep overtaking.

Waiting long is not enough: behind services that never end, keeping room would only idle it. So
room is kept only once freed room has gone to younger pods, and only while holders keep leaving.
"""

import asyncio
import heapq
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.queue import Waiting
from gpuweave.services.gpu_allocator.reservations import Reservations
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.placement.blockers import Blocker, hopeful_nodes
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder

_OVERTAKINGS = 3
_MOST_RESERVATIONS = 4
_LOOKED_AT_EACH_TIME = 16
_LONGEST_HOLD_SECONDS = 3600.0


class _Refill(NamedTuple):
    freed_at: float
    holder: Holder


@dataclass
class Patience:
    """Of one group, by its first pod."""

    since: float
    hold_seconds: float
    look_at: float = 0
    starving: bool = False
    spared: set[str] = field(default_factory=set)

    def waited_in_vain(self, holder_ids: set[str]) -> None:
        """Next time it tries other holders first, and waits twice as long."""
        self.since, self.starving = time.monotonic(), False
        self.spared |= holder_ids
        self.hold_seconds = min(2 * self.hold_seconds, _LONGEST_HOLD_SECONDS)


class Starvation(Observer):
    def __init__(
        self, fleet: Fleet, backlog: Backlog, reservations: Reservations, hold_seconds: float
    ) -> None:
        self.by_uid: dict[str, Patience] = {}
        self._fleet = fleet
        self._backlog = backlog
        self._reservations = reservations
        self._hold_seconds = hold_seconds
        self._freed_at: dict[str, float] = {}
        self._refills: deque[_Refill] = deque(maxlen=256)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        if old is not None and old.node not in self._fleet.nodes:
            self._freed_at.pop(old.node, None)
        elif old is not None and new is None and old.slices:
            self._freed_at[old.node] = time.monotonic()
        elif old is None and new is not None and new.slices and new.node in self._freed_at:
            self._refills.append(_Refill(self._freed_at[new.node], new))

    def machine_changed(self, node: str) -> None:
        self._freed_at.pop(node, None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._look()

    def _look(self) -> None:
        now, queue, kept = time.monotonic(), self._backlog.queue, self._reservations.by_group
        self.by_uid = {uid: patience for uid, patience in self.by_uid.items() if queue.get(uid)}
        heads = [members[0] for members in queue.parked([Blocker.ROOM, Blocker.RELATIONS])]
        for head in heads:
            if head.uid not in self.by_uid:
                self.by_uid[head.uid] = Patience(now, self._hold_seconds, look_at=now + 3)
        room = _MOST_RESERVATIONS - sum(not reservation.preempting for reservation in kept.values())
        due = (h for h in heads if h.group not in kept and self.by_uid[h.uid].look_at <= now)
        for head in heapq.nsmallest(_LOOKED_AT_EACH_TIME, due) if self._refills else ():
            patience = self.by_uid[head.uid]
            patience.look_at = now + 3
            if room > 0 and self._is_overtaken(head, patience.since):
                room -= 1
                patience.starving = True
                self._backlog.wake(head.group)

    def _is_overtaken(self, head: Waiting, since: float) -> bool:
        nodes = [
            self._fleet.nodes.get(holder.node)
            for freed_at, holder in self._refills
            if freed_at > since
            and holder.priority <= head.demand.priority
            and (holder.claim or holder.created >= head.created)
        ]
        if len(nodes) < _OVERTAKINGS:
            return False
        members = self._backlog.queue.members(head.group)
        largest = max(members, key=lambda member: member.demand.gpu is not None)
        hopeful = hopeful_nodes(self._fleet, largest.demand)
        return sum(bool(node and hopeful[node.row]) for node in nodes) >= _OVERTAKINGS

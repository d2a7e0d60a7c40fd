"""Room that is kept for a group while it waits for holders to leave.

It lives in the leader's memory only. A new leader finds the same victims already leaving, counts
on them, and so keeps the same room without evicting anyone else.
"""

import asyncio
import time
from dataclasses import dataclass

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.queue import Group
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder, reservation_id, reservation_of


@dataclass
class Reservation:
    holders: list[Holder]
    awaited: set[str]
    preempting: bool
    seconds: float
    """How long it lasts after it is made, and after each awaited holder leaves."""
    until: float = 0

    @property
    def priority(self) -> int:
        return min(holder.priority for holder in self.holders)

    @property
    def is_worth_waiting_for(self) -> bool:
        return bool(self.awaited) and time.monotonic() < self.until


class Reservations(Observer):
    def __init__(self, fleet: Fleet, backlog: Backlog) -> None:
        self.by_group: dict[Group, Reservation] = {}
        self._fleet = fleet
        self._backlog = backlog
        self._group_of: dict[str, Group] = {}
        self._awaiting: dict[str, set[Group]] = {}

    def keep(self, group: Group, reservation: Reservation) -> None:
        """Replaces what the group had."""
        self.drop(group)
        reservation.until = time.monotonic() + reservation.seconds
        self.by_group[group] = reservation
        for holder in reservation.holders:
            self._group_of[holder.id] = group
            self._fleet.add(reservation_of(holder))
        for holder_id in reservation.awaited:
            self._awaiting.setdefault(holder_id, set()).add(group)
        self._backlog.changes += 1
        self._backlog.report(self._backlog.queue.members(group))

    def drop(self, group: Group) -> None:
        reservation = self.by_group.pop(group, None)
        if reservation is None:
            return
        for holder in reservation.holders:
            del self._group_of[holder.id]
            self._backlog.holder_changed(self._fleet.remove(reservation_id(holder.id)), None)
        for holder_id in reservation.awaited:
            self._awaiting[holder_id].discard(group)
            if not self._awaiting[holder_id]:
                del self._awaiting[holder_id]

    def reconsider(self, group: Group) -> None:
        """The room stays kept until the group's turn, when it is planned anew."""
        if reservation := self.by_group.get(group):
            reservation.until = 0
        self._backlog.wake(group)

    def note(self, uid: str) -> tuple[str, str]:
        """What to tell a pod's owner, and the node for which the pod has preempted, if any."""
        if uid not in self._group_of:
            return "", ""
        reservation = self.by_group[self._group_of[uid]]
        node, count = self._fleet.holders[reservation_id(uid)].node, len(reservation.awaited)
        who = f"{count} {'holder' if count == 1 else 'holders'}"
        if reservation.preempting:
            return f"Room on {node} is kept for it, while it preempts {who}. ", node
        return f"Room on {node} is kept for it, while it waits for {who} to end. ", ""

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        if old is not None and new is None:
            for group in self._awaiting.pop(old.id, ()):
                reservation = self.by_group[group]
                reservation.awaited.remove(old.id)
                reservation.until = time.monotonic() + reservation.seconds
                self._backlog.wake(group)

    def machine_changed(self, node: str) -> None:
        state = self._fleet.nodes.get(node)
        if state is not None and any(holder.reserved for holder in state.holders.values()):
            for group, reservation in self.by_group.items():
                if any(holder.node == node for holder in reservation.holders):
                    self.reconsider(group)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        group = self._group_of.get(old.metadata.uid) if old else None
        if old is None or group is None:
            return
        waiting = self._backlog.queue.get(old.metadata.uid)
        if not (self._backlog.is_resting(old.metadata.uid) or (waiting and waiting.group == group)):
            self.drop(group)
            self._backlog.wake(group)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            for group, reservation in list(self.by_group.items()):
                if time.monotonic() > reservation.until:
                    self._backlog.wake(group)
                    if not self._backlog.queue.members(group):
                        self.drop(group)

"""Returns parked groups to the queue when a change may have helped them.

Freed room is offered to those who wait before any newer pod is decided. But retries that fail are
paid for from a budget of time, so that pods which cannot fit do not slow those that can.
"""

import time

from gpuweave.services.gpu_allocator.queue import Queue, Waiting
from gpuweave.shared.api.gang import GangKey
from gpuweave.shared.api.names import NATIVE_GPU
from gpuweave.shared.placement.blockers import Blocker
from gpuweave.shared.placement.decide import has_room
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder, reservation_id
from gpuweave.shared.placement.preemption.options import priority_floor

# Past this many nodes, a full decision for each group is cheaper than a look at each node.
_MOST_NODES_TO_CHECK = 32


class _TimeBudget:
    """One twentieth of the time, saved up for a second at most. A debt lasts three."""

    def __init__(self) -> None:
        self._free_at = 0.0

    def charge(self, seconds: float) -> None:
        now = time.monotonic()
        self._free_at = min(max(self._free_at, now - 1) + 20 * seconds, now + 3)

    def wait(self) -> float:
        return max(0.0, self._free_at - time.monotonic())


class Waker:
    def __init__(self, queue: Queue, fleet: Fleet) -> None:
        self._queue = queue
        self._fleet = fleet
        self._roomier: set[str] = set()
        self._new_machines = False
        # Groups with these blockers are due a retry that no quick look can rule out.
        self._due: set[Blocker] = set()
        self._room_budget = _TimeBudget()
        self._retry_budget = _TimeBudget()

    def machine_changed(self, node: str) -> None:
        self._note_room(node)
        self._new_machines = True
        self._due |= {Blocker.MACHINES, Blocker.ROOM, Blocker.RELATIONS, Blocker.QUOTA}

    def holder_changed(self, old: Holder | None) -> None:
        self._due.add(Blocker.RELATIONS)
        if old is not None:
            self._note_room(old.node)
            self._due |= {Blocker.ROOM, Blocker.QUOTA}
            if old.grant_unreadable or NATIVE_GPU in old.resources:
                self.machine_changed(old.node)

    def facts_changed(self) -> None:
        self._due |= {Blocker.ROOM, Blocker.RELATIONS, Blocker.QUOTA}

    def charge(self, seconds: float, *, for_room: bool) -> None:
        """Accounts for a retry that failed."""
        (self._room_budget if for_room else self._retry_budget).charge(seconds)

    def wake(self) -> float | None:
        """Returns the seconds after which to call again, if something had to be put off."""
        delays = []
        for pending, budget, work in (
            (self._roomier, self._room_budget, self._offer_room),
            (self._due, self._retry_budget, self._retry),
        ):
            if pending and (delay := budget.wait()):
                delays.append(delay)
            elif pending:
                started = time.monotonic()
                work()
                pending.clear()
                budget.charge(time.monotonic() - started)
        return min(delays, default=None)

    def _note_room(self, node: str) -> None:
        # A standby never calls `wake`, so a node that has gone must leave here.
        (self._roomier.add if node in self._fleet.nodes else self._roomier.discard)(node)

    def _offer_room(self) -> None:
        nodes = [self._fleet.nodes[name] for name in self._roomier if name in self._fleet.nodes]

        # Kept room is no obstacle to its owner, nor to a higher priority.
        kept = [holder for node in nodes for holder in node.holders.values() if holder.reserved]
        owners = {holder.id for holder in kept}
        lowest = min((holder.priority for holder in kept), default=None)

        def may_fit(members: list[Waiting]) -> bool:
            if lowest is not None and (
                members[0].demand.priority > lowest
                or any(reservation_id(member.uid) in owners for member in members)
            ):
                return True
            is_gang = isinstance(members[0].group, GangKey)
            return len(nodes) > _MOST_NODES_TO_CHECK or any(
                has_room(node, member.demand)
                for member in (members if is_gang else members[:1])
                for node in nodes
            )

        blockers = [Blocker.ROOM, Blocker.MACHINES] if self._new_machines else [Blocker.ROOM]
        self._new_machines = False
        self._queue.wake_where(blockers, may_fit)

    def _retry(self) -> None:
        self._queue.wake_where(self._due - {Blocker.ROOM}, lambda _: True)
        if Blocker.ROOM in self._due:
            floor = priority_floor(self._fleet)
            self._queue.wake_where(
                [Blocker.ROOM],
                lambda members: members[0].demand.preempts and members[0].demand.priority > floor,
            )

"""A gang that is left half bound, by a crash or a failed bind, is completed or undone."""

import asyncio
import logging
import time
from collections.abc import Container

from gpuweave.services.gpu_allocator.evictor import Evictor
from gpuweave.services.gpu_allocator.reservations import Reservation, Reservations
from gpuweave.shared.api import names
from gpuweave.shared.api.gang import GangKey
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.gangs import gang_state
from gpuweave.shared.placement.holder import Holder

log = logging.getLogger(__name__)


class TornGangs:
    def __init__(
        self, fleet: Fleet, reservations: Reservations, evictor: Evictor, grace_seconds: float
    ) -> None:
        self.deadlines: dict[GangKey, float] = {}
        self._fleet = fleet
        self._reservations = reservations
        self._evictor = evictor
        self._grace_seconds = grace_seconds

    def half_bound(self) -> list[GangKey]:
        gangs = self._fleet.facts.gang_members
        return [key for key in gangs if gang_state(self._fleet, key).is_half_bound]

    def member_failed(self, holder: Holder) -> None:
        """The member's room stays kept while its bind is retried."""
        key = holder.gang
        if key is None or not gang_state(self._fleet, key).needed:
            return
        kept = self._reservations.by_group.get(key)
        holders = [*(kept.holders if kept else ()), holder]
        self._reservations.keep(key, Reservation(holders, set(), False, self._grace_seconds))
        self.deadlines.setdefault(key, time.monotonic() + self._grace_seconds)

    def could_not_complete(self, key: GangKey, stored_holds: Container[str] | None) -> None:
        """After a crash. `stored_holds` has the ledger's pod UIDs, unless the store was lost.

        A gang that has only shrunk also has old members that wait, but none with a hold.
        """
        if stored_holds is not None and not any(
            pod.metadata.uid in stored_holds or names.REQUEST not in pod.metadata.annotations
            for pod in gang_state(self._fleet, key).waiting
        ):
            return
        # It gets time only if it is preempting.
        wait = self._grace_seconds if key in self._reservations.by_group else 0
        self.deadlines[key] = time.monotonic() + wait

    def _undo(self, key: GangKey) -> None:
        gang = gang_state(self._fleet, key)
        bound = [
            self._fleet.holders[pod.metadata.uid] for pod in gang.running if pod.spec.node_name
        ]
        log.warning("undoing the gang %s/%s, which is half bound", key.namespace, key.name)
        why = f"Gang {key.name} could be bound only in part, so its members must start again"
        self._reservations.drop(key)
        for holder in bound:
            self._evictor.evict([holder], why, lambda: None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            for key, deadline in list(self.deadlines.items()):
                gang = gang_state(self._fleet, key)
                if not all(pod.spec.node_name for pod in gang.running):
                    continue
                if not gang.is_half_bound:
                    del self.deadlines[key]
                elif time.monotonic() > deadline:
                    self._undo(key)
                    self.deadlines[key] = time.monotonic() + self._grace_seconds

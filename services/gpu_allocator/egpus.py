"""Grants each EGPU its slice: hold it in the ledger, check the lease, write it to the status.

The status is to an EGPU what the Binding is to a pod. Only once the watch shows it may pods draw.
"""

import asyncio
import logging
import secrets
from contextlib import suppress
from typing import Any

from gpuweave.services.gpu_allocator.events import GrantEvents
from gpuweave.services.gpu_allocator.ledger import Ledger
from gpuweave.shared.api.egpu import EGPUS, Egpu, EgpuStatus
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.backoff import persist
from gpuweave.shared.kube.client import Conflict, Kube, KubeError, NotFound
from gpuweave.shared.kube.cluster import Cluster, Observer
from gpuweave.shared.kube.conditions import condition
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.egpu import Refusal, reserve
from gpuweave.shared.placement.holder import Holder, egpu_id

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.2


class Egpus(Observer):
    def __init__(
        self,
        kube: Kube,
        cluster: Cluster,
        ledger: Ledger,
        leadership: Leadership,
        events: GrantEvents,
    ) -> None:
        self._kube = kube
        self._cluster = cluster
        self._ledger = ledger
        self._leadership = leadership
        self._events = events
        self._changed = asyncio.Event()
        self._changed.set()

    def machine_changed(self, node: str) -> None:
        self._changed.set()

    def facts_changed(self) -> None:
        self._changed.set()

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        if new is None:
            self._changed.set()
        elif old is not None and (old.egpu, new.egpu) == ("held", "granted"):
            self._events.granted(new, None)

    def any_in_flight(self) -> bool:
        return any(holder.egpu == "held" for holder in self._cluster.fleet.holders.values())

    async def fence(self) -> None:
        """Writes to each EGPU that has no grant, so that no earlier leader's grant can land."""
        await self._cluster.egpus.resync()
        for egpu in self._ungranted():
            message = f"a new leader is about to decide ({secrets.token_hex(4)})"
            await persist(lambda: self._write(egpu, "Deciding", message), KubeError)  # noqa: B023

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            for egpu in self._ungranted():
                try:
                    await self._grant(egpu)
                except KubeError as error:
                    log.warning("cannot write the status of EGPU %s: %s", egpu.metadata.key, error)
                    self._changed.set()
            await asyncio.sleep(_PAUSE_SECONDS)

    def _ungranted(self) -> list[Egpu]:
        waiting = (
            e for e in self._cluster.egpus.objects.values() if not (e.status and e.status.gpus)
        )
        return sorted(waiting, key=lambda egpu: egpu.metadata.creation_timestamp or "")

    async def _grant(self, egpu: Egpu) -> None:
        metadata, fleet = egpu.metadata, self._cluster.fleet
        if self._cluster.egpus.objects.get(metadata.key) is not egpu:
            return
        # A hold whose write has an unknown outcome stays, and the same grant is written again.
        holder = fleet.holders.get(egpu_id(metadata.namespace, metadata.name)) or reserve(
            fleet, egpu
        )
        if isinstance(holder, Refusal):
            await self._write(egpu, holder.reason, holder.message)
            return
        self._cluster.hold(holder)
        await self._ledger.commit(holder.node)
        await self._write(egpu, "Granted", f"held on {holder.node}", holder.slices)

    async def _write(
        self, egpu: Egpu, reason: str, message: str, gpus: tuple[Slice, ...] = ()
    ) -> None:
        metadata, before = egpu.metadata, egpu.status or EgpuStatus()
        ready = condition(before.conditions, "Ready", bool(gpus), reason, message)
        status = EgpuStatus(metadata.generation, len(gpus), gpus, (ready,))
        if status != before:
            patch: dict[str, Any] = {
                "metadata": {"resourceVersion": metadata.resource_version},
                "status": status,
            }
            await self._leadership.held()
            # After either error the watch brings the change, and with it another round.
            with suppress(Conflict, NotFound):
                await self._kube.patch(
                    EGPUS.path(metadata.namespace, metadata.name, "status"), patch
                )

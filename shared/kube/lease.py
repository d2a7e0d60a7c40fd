"""Leader election on a Lease, timed only by each process's own monotonic clock.

A leader trusts its Lease for a little less than its duration after sending the last renewal that
succeeded. A standby takes it only after seeing it unchanged for the whole duration. A leader that
cannot renew pauses: if its next renewal succeeds then nobody led in between, and if the Lease has
gone to another it exits.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import Kind, KubeObject, Record, timestamp
from gpuweave.shared.api.names import PREFIX
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict, Kube, KubeError, NotFound

log = logging.getLogger(__name__)

LEASES = Kind("coordination.k8s.io/v1", "leases")
_HANDOVER = f"{PREFIX}handover"
_TRUSTED_PART = 7 / 8


class Deposed(GpuweaveError):
    """Another process leads. This one must change nothing more."""


class _Spec(Record, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    lease_transitions: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None


class _Lease(KubeObject, frozen=True):
    spec: _Spec = _Spec()


class Leadership:
    """Give it a Kube with a pool of its own, so that a renewal never queues."""

    def __init__(
        self,
        kube: Kube,
        namespace: str,
        name: str,
        seconds: int = 8,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.term = 0
        """Greater than that of every earlier leader."""
        self._kube = kube
        self._namespace = namespace
        self._name = name
        self._seconds = seconds
        self._clock = clock
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._lease: _Lease | None = None
        self._acquired_at: str | None = None
        self._trusted_until = float("-inf")
        self._released = False
        self._found_none = False
        self._writing = asyncio.Lock()
        self._renewed = asyncio.Event()

    async def acquire(self) -> bool:
        """Waits to lead. True if the last leader left with nothing in flight."""
        free_at = self._clock()
        while True:
            try:
                seen, self._lease = self._lease, await self._read()
                lease = self._lease
                holder = lease.spec.holder_identity if lease else ""
                if lease and lease != seen:
                    wait = holder not in ("", self._identity)
                    free_at = self._clock() + wait * lease.spec.lease_duration_seconds
                if self._clock() >= free_at:
                    self.term = (lease.spec.lease_transitions if lease else 0) + 1
                    self._found_none = lease is None
                    self._acquired_at = timestamp(time.time())
                    await self._write(self._identity)
                    log.info("leading, in term %d", self.term)
                    note = lease.metadata.annotations.get(_HANDOVER) if lease else None
                    return not holder and note == "clean"
            except Conflict:
                continue
            except KubeError as error:
                log.warning("cannot take the Lease %s: %s", self._name, error)
            pause, left = self._seconds / 32, free_at - self._clock()
            await asyncio.sleep(left if 0 < left < pause else pause)

    async def outwait_unseen_leader(self) -> bool:
        """For a caller with signs of an earlier leader. If its Lease was deleted, that leader
        may trust it still, so this waits it out, and says so."""
        if self._found_none:
            await asyncio.sleep(self._seconds)
        return self._found_none

    async def keep(self) -> None:
        """Renews for ever, or raises Deposed."""
        while True:
            await asyncio.sleep(self._seconds / 4)
            await self.renew()

    async def renew(self, term: int = 0) -> None:
        """Returns once a renewal sent after this call has succeeded. It can raise the term."""
        async with self._writing:
            self.term = max(self.term, term)
            while not self._released:
                try:
                    await self._write_as_holder(self._identity)
                    return
                except KubeError as error:
                    log.warning("cannot renew the Lease %s: %s", self._name, error)
                await asyncio.sleep(self._seconds / 16)

    @property
    def is_held(self) -> bool:
        return not self._released and self._clock() < self._trusted_until

    async def held(self) -> None:
        """Returns only at a moment when nobody else can be leading."""
        while not self.is_held:
            self._renewed.clear()
            await self._renewed.wait()

    async def release(self, *, clean: bool) -> None:
        """Lets a standby lead at once. `clean` promises that no write of ours can still land."""
        self._released = True
        with suppress(KubeError, Deposed):
            async with self._writing:
                await self._write_as_holder("", {_HANDOVER: "clean"} if clean else {})

    async def _write_as_holder(self, holder: str, notes: dict[str, str] | None = None) -> None:
        try:
            await self._write(holder, notes)
        except (Conflict, NotFound):
            # Either we are deposed, or a write of ours landed and its reply was lost.
            lease = await self._read()
            if lease is None or lease.spec.holder_identity != self._identity:
                self._released = True
                raise Deposed(f"the Lease {self._name} is no longer ours") from None
            self._lease = lease
            await self._write(holder, notes)

    async def _read(self) -> _Lease | None:
        path = LEASES.path(self._namespace, self._name)
        try:
            reply = await self._kube.call("GET", path, timeout=self._seconds / 2)
        except NotFound:
            return None
        return decode_json(reply, _Lease)

    async def _write(self, holder: str, notes: dict[str, str] | None = None) -> None:
        metadata = {"name": self._name, "annotations": notes or {}}
        method, path = "POST", LEASES.path(self._namespace)
        if self._lease is not None:
            stored = self._lease.metadata
            metadata |= {"uid": stored.uid, "resourceVersion": stored.resource_version}
            method, path = "PUT", LEASES.path(self._namespace, self._name)
        spec = _Spec(
            holder_identity=holder,
            lease_duration_seconds=self._seconds,
            lease_transitions=self.term,
            acquire_time=self._acquired_at,
            renew_time=timestamp(time.time()),
        )
        sent_at = self._clock()
        reply = await self._kube.call(
            method, path, {"metadata": metadata, "spec": spec}, timeout=self._seconds / 2
        )
        self._lease = decode_json(reply, _Lease)
        self._trusted_until = sent_at + self._seconds * _TRUSTED_PART
        self._renewed.set()

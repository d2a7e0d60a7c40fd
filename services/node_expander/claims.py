"""Writes GPUNodeClaims, which are all the state that the expander has.

A claim's name is the next serial number, so making one is a compare-and-swap: a purchase that was
decided without sight of an earlier one, even one that is still in flight, collides with it.
"""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import StrEnum

from msgspec.structs import replace
from opentelemetry.trace import get_current_span

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.names import API_VERSION, PREFIX, TRACEPARENT
from gpuweave.shared.api.provisioning import (
    GPU_NODE_CLAIMS,
    ClaimMeta,
    ClaimSpec,
    ClaimStatus,
    GpuNodeClaim,
    Phase,
)
from gpuweave.shared.kube.client import Conflict, Kube, NotFound
from gpuweave.shared.kube.conditions import condition
from gpuweave.shared.kube.events import EventWriter
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.kube.status import replace_status
from gpuweave.shared.telemetry import traceparent_of

log = logging.getLogger(__name__)

FINALIZER = f"{PREFIX}node"
_STEM = "gpuweave-"


class Why(StrEnum):
    """The reason of a claim's Ready condition, and of the Event that goes with it."""

    LAUNCHING = "Launching"
    PAUSED = "Paused"
    REFUSED = "Refused"
    ARRIVED = "Arrived"
    KEPT = "Kept"
    LAUNCH_FAILED = "LaunchFailed"
    TIMED_OUT = "TimedOut"
    NO_CARDS = "NoCards"
    TOO_SMALL = "TooSmall"
    DRAINING = "Draining"
    REMOVING = "Removing"


def next_serial(names: Iterable[str]) -> int:
    serials = (name.removeprefix(_STEM) for name in names if name.startswith(_STEM))
    return 1 + max((int(serial) for serial in serials if serial.isdecimal()), default=0)


def trace_note() -> dict[str, str]:
    """Lets a claim's later steps join the trace that is current."""
    trace = traceparent_of(get_current_span())
    return {TRACEPARENT: trace} if trace else {}


class ClaimWriter:
    def __init__(self, kube: Kube, leadership: Leadership) -> None:
        self._kube = kube
        self._leadership = leadership
        self._events = EventWriter(kube, "node-expander", "Provision", API_VERSION, "GPUNodeClaim")

    async def create(self, serial: int, spec: ClaimSpec, notes: Mapping[str, str]) -> GpuNodeClaim:
        metadata = {"name": f"{_STEM}{serial}", "annotations": notes, "finalizers": [FINALIZER]}
        body = {"apiVersion": API_VERSION, "kind": "GPUNodeClaim", "metadata": metadata}
        await self._leadership.held()
        reply = await self._kube.create(GPU_NODE_CLAIMS.path(), {**body, "spec": spec})
        log.info("buying %s for the pool %s as %s", spec.instance_type, spec.pool, metadata["name"])
        return decode_json(reply, GpuNodeClaim)

    async def protect(self, claim: ClaimMeta) -> None:
        """Gives the finalizer to a claim that was written by hand."""
        finalizers = [*claim.finalizers, FINALIZER]
        add = {"metadata": {"resourceVersion": claim.resource_version, "finalizers": finalizers}}
        await self._leadership.held()
        with suppress(Conflict, NotFound):
            await self._kube.patch(GPU_NODE_CLAIMS.path(name=claim.name), add)

    async def update(self, claim: GpuNodeClaim, status: ClaimStatus) -> bool:
        """False if the claim has changed since it was read."""
        if status == claim.status:
            return True
        await self._leadership.held()
        status = replace(status, observed_generation=claim.metadata.generation)
        return await replace_status(self._kube, GPU_NODE_CLAIMS, claim.metadata, status)

    async def enter(
        self, claim: GpuNodeClaim, phase: Phase, why: Why, message: str, **fields: object
    ) -> bool:
        # The time is that of this phase, from which a failed offer's rest is counted.
        ready = condition((), "Ready", phase is Phase.READY, why, message)
        status = replace(claim.status, phase=phase, conditions=(ready,), **fields)
        if written := await self.update(claim, status):
            log.info("%s is %s: %s", claim.metadata.name, phase, message)
            failed = phase is Phase.FAILED
            await self._events.write(claim.metadata, why, message, warning=failed, at=time.time())
        return written

    async def forget(self, claim: ObjectMeta) -> None:
        """For a claim that has no machine. Its finalizer comes off on the second call."""
        path, seen = GPU_NODE_CLAIMS.path(name=claim.name), claim.resource_version
        await self._leadership.held()
        with suppress(Conflict, NotFound):
            if claim.deletion_timestamp is None:
                await self._kube.delete(path, {"preconditions": {"resourceVersion": seen}})
            else:
                drop = {"metadata": {"resourceVersion": seen, "finalizers": None}}
                await self._kube.patch(path, drop)

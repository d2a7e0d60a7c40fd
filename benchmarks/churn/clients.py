"""Bus clients, which lease cards, ports and slots, and note what they were told."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from benchmarks.churn.gate import Gate
from benchmarks.churn.tenants import Tenants
from benchmarks.workload import Object
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError

CLIENTS_OWNER = "bus-clients"
_TIMEOUT_SECONDS = 3
_RENEW_SECONDS = 0.5
_TRY_AGAIN = (ErrorCode.UNAVAILABLE, ErrorCode.TIMEOUT, ErrorCode.BUSY)


class Offer(NamedTuple):
    service: str
    take: str
    renew: str
    release: str
    terms: Object
    held: tuple[str, ...]
    """The fields of the reply that say what is held."""


CARDS = Offer("gpu-allocator", "gpu.allocate", "gpu.renew", "gpu.release", {}, ("node", "gpus"))
PORTS = Offer(
    "port-allocator", "ports.allocate", "ports.allocate", "ports.release", {"node": "n"}, ("port",)
)
SLOTS = Offer(
    "pod-counter",
    "counter.increase",
    "counter.increase",
    "counter.decrease",
    {"owner": CLIENTS_OWNER, "replicas": 2},
    ("slot",),
)


class Moment(NamedTuple):
    time: float
    revision: int


@dataclass
class Tenure:
    """From the first reply until the last renewal that succeeded was sent."""

    offer: Offer
    id: str
    namespace: str
    held: Object
    since: Moment
    until: Moment
    lost_at: float | None = None
    """When the client was told that it was gone, if its lease had not run out."""


class Clients:
    def __init__(
        self,
        bus: Bus,
        gate: Gate,
        tenants: Tenants,
        dice: random.Random,
        lease_seconds: int,
        revision: Callable[[], Awaitable[int]],
    ) -> None:
        self.tenures: list[Tenure] = []
        self.odd_replies: list[str] = []
        self._bus = bus
        self._gate = gate
        self._tenants = tenants
        self._dice = dice
        self._lease_seconds = lease_seconds
        self._revision = revision
        self._serial = itertools.count()

    async def lease(self, offer: Offer) -> None:
        dice = self._dice
        namespace = dice.choice(self._tenants.teams).namespace
        name = {"id": f"client-{next(self._serial)}", "namespace": namespace}
        renewal = name | offer.terms | {"leaseSeconds": self._lease_seconds}
        wanted = {"request": {"share": dice.choice(("0.1", "0.1", "0.25", "0.5"))}}
        asked_at = time.time()
        try:
            reply = await self._ask(offer.take, renewal | (wanted if offer is CARDS else {}))
            now = await self._now()
            held = {field: reply[field] for field in offer.held}
            tenure = Tenure(offer, name["id"], namespace, held, now, now._replace(time=asked_at))
            self.tenures.append(tenure)
            await self._keep(tenure, renewal, asked_at + dice.uniform(1, 8))
        finally:
            # Also after a failure, which may have taken effect. Else the lease ends it.
            with suppress(BusError):
                await self._ask(offer.release, name)

    async def _keep(self, tenure: Tenure, renewal: Object, until: float) -> None:
        """Through any outage that is shorter than its lease."""
        while time.time() < (ends := tenure.until.time + self._lease_seconds):
            await asyncio.sleep(_RENEW_SECONDS)
            sent = await self._now()
            try:
                reply = await self._ask(tenure.offer.renew, renewal)
            except BusError as error:
                if error.code in _TRY_AGAIN:
                    continue
                if error.code not in (ErrorCode.NOT_FOUND, ErrorCode.NO_ROOM):
                    self.odd_replies.append(f"renewing {tenure.id} gave {error.code}: {error}")
                reply = {}
            if not tenure.held.items() <= reply.items():
                tenure.lost_at = time.time() if time.time() < ends else None
                return
            tenure.until = sent
            if sent.time > until or not self._gate.is_open:
                return

    async def _now(self) -> Moment:
        revision = await self._revision()
        return Moment(time.time(), revision)

    async def _ask(self, subject: str, request: Object) -> Any:
        body = msgspec.json.encode(request)
        return msgspec.json.decode(await self._bus.call_raw(subject, body, _TIMEOUT_SECONDS))

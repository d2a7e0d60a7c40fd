"""A leader's desk for holds: it grants, renews and expires them, and stores each that is leased.

What a pod holds is on the pod, so only admissions and claims have a key in the store.
"""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec
from msgspec.structs import replace

from gpuweave.shared.api.bus import LONGEST_LEASE_SECONDS, Endpoint, ErrorCode, Reply, Request
from gpuweave.shared.api.gpu_messages import ReleaseReply
from gpuweave.shared.api.hold_messages import TAG_PATTERN, HoldKind, HoldRef, TakeRequest
from gpuweave.shared.api.meta import OwnerReference
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.kv import Bucket, encode_key
from gpuweave.shared.bus.server import BusServer
from gpuweave.shared.holds.book import Book, Hold, HoldKey
from gpuweave.shared.holds.pods import TaggedPods
from gpuweave.shared.kept_keys import KeptKeys, Stamp
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.runner import Runtime
from gpuweave.shared.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T", bound=TakeRequest)

_FORMAT_VERSION = 1
_REAP_SECONDS = 0.25
_DRAIN_SECONDS = 3
_TAGS_A_LIST = 100
# NATS lists at most 100,000 keys in one reply.
_MOST_LEASED = 50_000
_KEPT_FOR_PODS = 10_000


class HoldSettings(Settings, frozen=True):
    admission_seconds: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_LEASE_SECONDS)] = 70
    """How long a hold waits for its pod. The API server gives a create 60 s."""
    store_replicas: Annotated[int, msgspec.Meta(ge=1, le=5)] = 1
    """Copies of a bucket, when we create it."""


class _StoredHold(Stamp, frozen=True):
    hold: Hold

    def __post_init__(self) -> None:
        if min(self.hold.number, self.hold.expires_at) < 0:
            raise ValueError("no leader stored this hold")


class Desk:
    def __init__(
        self,
        book: Book,
        pods: TaggedPods,
        bucket: Bucket,
        leadership: Leadership,
        server: BusServer,
        admission_seconds: float,
    ) -> None:
        self.book = book
        self.pods = pods
        self.leadership = leadership
        self.keys = KeptKeys(bucket, leadership, _store_key, self._encode)
        self._server = server
        self._admission_seconds = admission_seconds

    async def take_over(self, runtime: Runtime) -> None:
        stored = await self.keys.load(_StoredHold, _FORMAT_VERSION, lambda item: item.hold.key)
        # After the store is read: an admission that it lacks has a pod, which this list shows.
        await self.pods.informer.resync()
        latest = time.time() + LONGEST_LEASE_SECONDS
        holds = (replace(s.hold, expires_at=min(s.hold.expires_at, latest)) for s in stored)
        self.book.restore(holds, self.pods.seen_tags())
        self.book.observers.append(self._changed)
        runtime.spawn("store", self.keys.run())
        await self.keys.rewrite()
        runtime.spawn("claim expiry", self._expire_claims())
        runtime.spawn("admission expiry", self._expire_admissions())

    async def wind_down(self) -> None:
        await self._server.drain(_DRAIN_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await self.keys.flush()

    async def serve(
        self, endpoint: Endpoint[Request, Reply], handler: Callable[[Request], Awaitable[Reply]]
    ) -> None:
        async def as_leader(request: Request) -> Reply:
            await self.leadership.held()
            return await handler(request)

        await self._server.serve(endpoint, as_leader)

    async def under_carried_tag(self, request: T, group: str) -> T:
        """Tells the webhook's own output, which keeps its tag, from a copy or a forgery."""
        if request.for_pod is None or (tag := request.for_pod.carried_tag) is None:
            return request
        key = HoldKey(request.namespace, tag)

        def waits() -> bool:
            hold = self.book.leased.get(key)
            return hold is not None and (hold.kind, hold.group) == ("admission", group)

        # The watch may not have brought the original of a copy yet.
        if waits() and key not in await self.pods.stored_tags([tag], key.namespace) and waits():
            return replace(request, id=tag)
        return request

    def held_by(self, request: HoldRef) -> Hold | None:
        key = HoldKey(request.namespace, request.id)
        hold = self.book.leased.get(key)
        if hold is not None and hold.kind == "claim" and hold.expires_at <= time.time():
            self.book.drop(key)
        return self.book.leased.get(key)

    async def take(
        self,
        request: TakeRequest,
        group: str,
        choose: Callable[[], int],
        owner: OwnerReference | None = None,
    ) -> Hold:
        """Renews the request's hold, or else grants the number that `choose` gives."""
        now = time.time()
        kind: HoldKind = "admission" if request.for_pod else "claim"
        held = self.held_by(request)
        if held is not None and (held.kind, held.group) != (kind, group):
            message = f"{request.id!r} holds something for another request: release it first"
            raise BusError(ErrorCode.CONFLICT, message)
        if request.for_pod and not re.match(TAG_PATTERN, request.id):
            raise BusError(ErrorCode.INVALID, "with `forPod`, `id` is 32 hexadecimal digits")
        most = _MOST_LEASED + (_KEPT_FOR_PODS if request.for_pod else 0)
        if held is None and len(self.book.leased) >= most:
            raise BusError(ErrorCode.BUSY, f"{most:,} holds are leased: release some")
        seconds = self._admission_seconds if request.for_pod else request.lease_seconds
        pod = request.for_pod.name if request.for_pod else ""
        hold = held or Hold(kind, request.namespace, request.id, group, choose(), pod, owner, now)
        hold = replace(hold, expires_at=now + seconds)
        if request.dry_run:
            return hold
        self.book.put(hold)
        try:
            await self.keys.commit(hold.key)
        except asyncio.CancelledError:
            if held is None and request.for_pod:
                self.book.drop(hold.key)  # The webhook never learns the number.
            raise
        current = self.held_by(request)
        if current is None or (current.group, current.number) != (group, hold.number):
            message = f"the hold {request.id!r} ended while it was being stored: ask again"
            raise BusError(ErrorCode.NOT_FOUND, message)
        return hold

    async def release(self, request: HoldRef) -> ReleaseReply:
        key = HoldKey(request.namespace, request.id)
        released = self.held_by(request) is not None
        self.book.drop(key)
        await self.keys.commit(key)
        return ReleaseReply(id=request.id, released=released)

    async def _expire_claims(self) -> None:
        while True:
            for hold in self.book.expired("claim", time.time()):
                self.book.drop(hold.key)
            await asyncio.sleep(_REAP_SECONDS)

    async def _expire_admissions(self) -> None:
        """Only once the API server has said that no pod carries the tag: the watch may lag."""
        while True:
            await asyncio.sleep(_REAP_SECONDS)
            if not (due := self.book.expired("admission", time.time())[:_TAGS_A_LIST]):
                continue
            try:
                arrived = await self.pods.stored_tags([hold.id for hold in due])
            except BusError as error:
                log.warning("keeping overdue admissions: %s", error)
                continue
            for hold in due:
                if hold.key not in arrived and self.book.leased.get(hold.key) == hold:
                    log.info("no pod came for the tag %s in %s", hold.id, hold.namespace)
                    self.book.drop(hold.key)

    def _changed(self, hold: Hold) -> None:
        if hold.kind != "pod":
            self.keys.schedule(hold.key)

    def _encode(self, key: HoldKey) -> bytes | None:
        hold = self.book.leased.get(key)
        if hold is None:
            return None
        return msgspec.json.encode(_StoredHold(_FORMAT_VERSION, self.leadership.term, hold))


def _store_key(key: HoldKey) -> str:
    # An escaped id could outgrow a line of the NATS protocol.
    return encode_key("hold", key.namespace, hashlib.blake2s(key.id.encode()).hexdigest()[:32])

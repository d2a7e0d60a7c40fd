"""A cache of one kind of object, kept current by list and watch.

The handler sees every change in order, as (old, new). An object that was deleted and made again
under the same name arrives as a removal and then an addition, even across a gap in the watch.

A version that cannot be read, or on which the handler fails, is never taken for a removal. Its
stand-in takes its place, or else the version before it stays. So a handler may be given the same
old version twice.
"""

import asyncio
import logging
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
from aiohttp import ClientResponse

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import Kind, KubeObject, ObjectMeta
from gpuweave.shared.backoff import Backoff
from gpuweave.shared.kube.client import Kube, KubeError, KubeRefusal, NotFound, Query
from gpuweave.shared.kube.listing import Listing, decode_object, list_all
from gpuweave.shared.kube.stand_ins import stand_in_for

T = TypeVar("T", bound=KubeObject)

log = logging.getLogger(__name__)

_ABSENT_SECONDS = 3
_GATHER_SECONDS = 0.1
_LARGE_READ = 200_000


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


async def _let_gather(response: ClientResponse, last_read: int) -> None:
    """The kernel keeps what comes meanwhile. A large read means that more is waiting already."""
    transport = response.connection.transport if response.connection else None
    if transport is not None and last_read < _LARGE_READ:
        transport.pause_reading()
        try:
            await asyncio.sleep(_GATHER_SECONDS)
        finally:
            if not transport.is_closing():
                transport.resume_reading()


class Informer(Generic[T]):
    def __init__(
        self,
        kube: Kube,
        path: str,
        type_: type[T],
        on_change: Callable[[T | None, T | None], None] = lambda old, new: None,
        query: Query | None = None,
        optional: bool = False,
        unhurried: bool = False,
    ) -> None:
        """An `optional` kind may have no CRD: it is then empty, and looked for again later.

        An `unhurried` watch lets changes gather, since waking for one costs more than reading it.
        """
        self.objects: dict[str, T] = {}
        """By `namespace/name`, or by name for cluster-scoped kinds."""
        self.unreadable: set[str] = set()
        """The keys of objects that exist, though `objects` lacks their latest version."""
        self.synced = asyncio.Event()
        self.served = False
        """Whether the last list found the kind."""
        self.failure = ""
        """Why the cache is not following the API server, while it is not."""
        self._kube = kube
        self._path = path
        self._type = type_
        self._on_change = on_change
        self._query = dict(query or {})
        self._optional = optional
        self._unhurried = unhurried
        self._version = ""
        self._round: asyncio.Timeout | None = None

    @property
    def version(self) -> str:
        """The resourceVersion that `objects` reflects. Empty while a new list is due."""
        return self._version

    def only(self) -> T | None:
        """The object of a watch by name."""
        return next(iter(self.objects.values()), None)

    async def resync(self) -> None:
        """Returns once the cache holds all that the API server had at the time of the call."""
        self.synced.clear()
        if self._round is not None and not self._round.expired():
            self._round.reschedule(0)
        await self.synced.wait()

    async def run(self) -> None:
        backoff = Backoff(longest=1.0)
        while True:
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None) as self._round:
                        if not (self._version and self.synced.is_set()):
                            await self.load()
                        await (self._watch() if self._version else asyncio.sleep(_ABSENT_SECONDS))
                backoff.reset()
            except KubeError as error:
                log.warning("watch of %s failed, retrying: %s", self._path, error)
                self.failure = str(error)
                if isinstance(error, KubeRefusal):
                    self._version = ""
            self._round = None
            await backoff.wait()

    async def load(self) -> None:
        """Lists once. A reader that needs no later changes calls this in place of `run`."""
        try:
            listing = await list_all(self._kube, self._path, self._type, self._query)
        except NotFound:
            if not self._optional:
                raise
            listing, self.failure = Listing([], "", []), ""
        if self._round is not None and self._round.when() is not None:
            return  # A resync was asked for after this list began.
        found = {item.metadata.key: item for item in listing.items}
        self.unreadable.clear()
        for metadata in listing.unreadable:
            self._keep_last(metadata)
        for key in self.objects.keys() - found.keys() - self.unreadable:
            self._store(key, None)
        for key, item in found.items():
            self._store(key, item)
        self._version = listing.resource_version
        self.served = bool(self._version)
        self.synced.set()

    async def _watch(self) -> None:
        seconds = random.randint(60, 120)
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        async with self._kube.open(
            "GET", self._path, None, query, "application/json", seconds + 5
        ) as response:
            self.failure = ""
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    event = decode_json(line, _Event)
                    if event.type == "ERROR":
                        log.info("watch of %s expired, listing again", self._path)
                        self._version = ""
                        return
                    self._apply(event)
                if self._unhurried:
                    await _let_gather(response, len(chunk))

    def _apply(self, event: _Event) -> None:
        present = event.type in ("ADDED", "MODIFIED")
        item = decode_object(event.object, self._type) if present else None
        metadata = (item or decode_json(event.object, KubeObject)).metadata
        if present and item is None:
            self._keep_last(metadata)
        elif event.type != "BOOKMARK":
            self._store(metadata.key, item)
        self._version = metadata.resource_version

    def _keep_last(self, metadata: ObjectMeta) -> None:
        last = self.objects.get(metadata.key)
        if last is not None and last.metadata.uid != metadata.uid:
            self._store(metadata.key, None)
        self.unreadable.add(metadata.key)

    def _store(self, key: str, new: T | None) -> None:
        """A failure on a removal or on a stand-in is not the object's, so it ends the service."""
        self.unreadable.discard(key)
        old = self.objects.get(key)
        if old is not None and (new is None or new.metadata.uid != old.metadata.uid):
            del self.objects[key]
            self._on_change(old, None)
            old = None
        if new is None or (old and old.metadata.resource_version == new.metadata.resource_version):
            return
        self.objects[key] = new
        try:
            self._on_change(old, new)
        except Exception:
            log.exception("the %s %s cannot be used", self._type.__name__, key)
            if instead := stand_in_for(new):
                self.objects[key] = instead
                self._on_change(old, instead)
                return
            self.unreadable.add(key)
            if old is None:
                del self.objects[key]
            else:
                self.objects[key] = old


def watch_one(
    kube: Kube,
    kind: Kind,
    namespace: str,
    name: str,
    type_: type[T],
    on_change: Callable[[T | None, T | None], None] = lambda old, new: None,
) -> Informer[T]:
    """By name, which RBAC can allow where it allows no other."""
    query = {"fieldSelector": f"metadata.name={name}"}
    return Informer(kube, kind.path(namespace), type_, on_change, query)

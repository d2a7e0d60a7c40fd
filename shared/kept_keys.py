"""Keeps keys in JetStream KV equal to a leader's memory.

A key has one write in flight, and changes made meanwhile share the next. Memory is the truth, so
a write that conflicts or times out is simply made again from memory, unless the key shows a
later term: then we have been deposed.
"""

import asyncio
import logging
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from gpuweave.shared.api.meta import Record
from gpuweave.shared.backoff import Backoff, persist
from gpuweave.shared.bus.kv import ABSENT, Bucket, Entry, StoreUnavailable, WrongRevision
from gpuweave.shared.kube.lease import Deposed, Leadership

log = logging.getLogger(__name__)

_WRITERS = 64
_CHECK_SECONDS = 2


class Stamp(Record, frozen=True):
    """The part of a value that every format version keeps."""

    version: int
    term: int


N = TypeVar("N", bound=Hashable)
R = TypeVar("R", bound=Stamp)


class KeptKeys(Generic[N]):
    """Each key stands for something in memory that has a name of type N."""

    def __init__(
        self,
        bucket: Bucket,
        leadership: Leadership,
        key_of: Callable[[N], str],
        value_of: Callable[[N], bytes | None],
    ) -> None:
        """`value_of` encodes a Stamp as memory has it now, or gives None to remove the key."""
        self.on_surprise: Callable[[N, Entry | None, int], None] = lambda name, entry, ours: None
        """Told when a write finds its key changed, and no write of ours can be the cause."""
        self._bucket = bucket
        self._leadership = leadership
        self._key_of = key_of
        self._value_of = value_of
        self._revisions: dict[N, int] = {}
        self._next_write: dict[N, asyncio.Event] = {}
        self._writing: set[N] = set()
        self._due: asyncio.Queue[N] = asyncio.Queue()
        self._suspect = asyncio.Event()

    def store_may_be_lost(self) -> None:
        self._suspect.set()

    def schedule(self, name: N) -> asyncio.Event:
        """The event is set once the store has `name` as it is now."""
        written = self._next_write.get(name)
        if written is None:
            written = self._next_write[name] = asyncio.Event()
            if name not in self._writing:
                self._due.put_nowait(name)
        return written

    async def commit(self, *names: N) -> None:
        """Returns once the store has these as they are now, and we still lead."""
        for written in [self.schedule(name) for name in names]:
            await written.wait()
        await self._leadership.held()

    async def load(self, type_: type[R], version: int, name_of: Callable[[R], N]) -> list[R]:
        """Reads what earlier leaders stored, and moves our term past theirs.

        A write of theirs that lands later was never confirmed to anyone, so it may be lost.
        """
        entries = await persist(self._read_all, StoreUnavailable)
        if entries and await self._leadership.outwait_unseen_leader():
            entries = await persist(self._read_all, StoreUnavailable)
        # The renewal proves that these terms are older than ours, even if the Lease was reset.
        latest = max((_stored_term(entry.value) for entry in entries.values()), default=0)
        await self._leadership.renew(term=latest + 1)
        records = []
        for key, entry in entries.items():
            record = decode_value(entry.value, type_)
            if record is None or record.version != version or self._key_of(name_of(record)) != key:
                log.warning("the stored key %s cannot be read: rebuilding it from the API", key)
                with suppress(StoreUnavailable):
                    await self._bucket.remove(key, entry.revision)
            else:
                self._revisions[name_of(record)] = entry.revision
                records.append(record)
        return records

    async def rewrite(self, *more: N) -> None:
        """Writes every stored key and `more`, which makes an earlier leader's next write fail."""
        await self.commit(*{*self._revisions, *more})

    async def flush(self) -> None:
        await self.commit(*{*self._next_write, *self._writing})

    def settled_revision(self, name: N) -> int | None:
        """That of our last write to the key. None while another is due."""
        is_due = name in self._next_write or name in self._writing
        return None if is_due else self._revisions.get(name, ABSENT)

    def in_use(self) -> set[str]:
        return set(map(self._key_of, {*self._revisions, *self._next_write, *self._writing}))

    def write_over(self, name: N, entry: Entry | None) -> None:
        """`entry` is what the key was just seen to hold."""
        self._adopt(name, entry)
        self.schedule(name)

    async def remove_stray(self, key: str) -> bool:
        """Removes the key, unless it is in use by us, or by a later leader."""
        entry = await self._bucket.get(key)
        await self._leadership.held()
        if not entry or key in self.in_use() or _stored_term(entry.value) > self._leadership.term:
            return False
        await self._bucket.remove(key, entry.revision)
        return True

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WRITERS):
                tasks.create_task(self._write_due())
            await self._guard_store()

    async def _write_due(self) -> None:
        while True:
            name = await self._due.get()
            written = self._next_write.pop(name)
            self._writing.add(name)
            await self._write(name)
            self._writing.remove(name)
            written.set()
            if name in self._next_write:
                self._due.put_nowait(name)

    async def _write(self, name: N) -> None:
        key = self._key_of(name)
        backoff = Backoff(longest=0.5)
        in_doubt = False
        while True:
            await self._leadership.held()
            try:
                try:
                    await self._swap(name, key)
                    return
                except WrongRevision:
                    ours = self._revisions.get(name, ABSENT)
                    self._adopt(name, entry := await self._bucket.get(key))
                    if not in_doubt:
                        self.on_surprise(name, entry, ours)
            except StoreUnavailable:
                in_doubt = True
                self._suspect.set()
                await backoff.wait()

    async def _swap(self, name: N, key: str) -> None:
        value = self._value_of(name)
        revision = self._revisions.get(name, ABSENT)
        if value is not None:
            self._revisions[name] = await self._bucket.write(key, value, revision)
            return
        if revision != ABSENT:
            await self._bucket.remove(key, revision)
        self._revisions.pop(name, None)

    def _adopt(self, name: N, entry: Entry | None) -> None:
        if entry is not None and _stored_term(entry.value) > self._leadership.term:
            raise Deposed(f"the stored key {self._key_of(name)} was written in a later term")
        self._revisions[name] = entry.revision if entry else ABSENT

    async def _guard_store(self) -> None:
        """Rewrites a store that was wiped or rolled back, even if nothing else would write."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._suspect.wait()
            await self._leadership.held()
            settled = self._revisions.keys() - self._writing
            last_revision = max(self._revisions.values(), default=0)
            contents = await persist(self._bucket.open, StoreUnavailable)
            # What we removed meanwhile is not lost.
            keys = len((settled & self._revisions.keys()) - self._writing)
            lost = contents.keys < keys or contents.last_revision < last_revision
            if lost or self._suspect.is_set():
                log.warning("the store may have lost writes: rewriting it from memory")
                self._suspect.clear()
                for name in list(self._revisions):
                    self.schedule(name)
                await asyncio.sleep(_CHECK_SECONDS / 4)

    async def _read_all(self) -> dict[str, Entry]:
        await self._bucket.open()
        keys = await self._bucket.keys()
        entries: dict[str, Entry] = {}
        for start in range(0, len(keys), _WRITERS):
            batch = keys[start : start + _WRITERS]
            found = await asyncio.gather(*map(self._bucket.get, batch))
            entries |= {key: entry for key, entry in zip(batch, found, strict=True) if entry}
        return entries


def decode_value(value: bytes, type_: type[R]) -> R | None:
    try:
        return msgspec.json.decode(value, type=type_)
    except (ValueError, RecursionError):
        return None


def _stored_term(value: bytes) -> int:
    stamp = decode_value(value, Stamp)
    # A Lease counts its terms in 32 bits, so no leader wrote anything near the top.
    return stamp.term if stamp and stamp.term < 1 << 30 else 0

"""Keeps keys in JetStream KV equal to a leader's memory.

A key has one write in flight, and changes made meanwhile share the next. Memory is the truth, so
a write that conflicts or times out is simply made again from memory, unless the key shows a
later term: then we have been deposed. A store that shows anything but our writes is rewritten
whole, beside the writes that callers wait for.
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
from gpuweave.shared.bus.receipts import Receipts
from gpuweave.shared.kube.lease import Deposed, Leadership

log = logging.getLogger(__name__)

_WRITERS = 64
_REPAIRS_AT_ONCE = 32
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
        self.on_stray: Callable[[str], None] = lambda key: None
        self._bucket = bucket
        self._leadership = leadership
        self._key_of = key_of
        self._value_of = value_of
        self._revisions: dict[N, int] = {}
        self._next_write: dict[N, asyncio.Event] = {}
        self._writing: dict[N, asyncio.Event] = {}
        self._due: asyncio.Queue[N] = asyncio.Queue()
        self._doubted: set[N] = set()
        """Read before their next write: a revision may have come round again, on another value."""
        self._receipts = Receipts()
        self._reconnected = asyncio.Event()
        self._sweeping = asyncio.Lock()
        bucket.bus.on_reconnect.append(self._on_reconnect)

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

    def write_over(self, name: N, entry: Entry | None) -> None:
        """`entry` is what the key was just seen to hold."""
        self._check_term(self._key_of(name), entry)
        self._note(name, entry.revision if entry else ABSENT)
        self.schedule(name)

    async def remove_strays(self) -> None:
        """Removes the keys that stand for nothing in memory. Raises StoreUnavailable."""
        async with self._sweeping:
            # What we write from here on is spared.
            last_revision = (await self._bucket.open()).last_revision
            listed = await self._bucket.keys()
            await self._until_written()
            for key in set(listed).difference(map(self._key_of, self._revisions)):
                self._check_term(key, entry := await self._bucket.get(key))
                await self._leadership.held()
                await self._bucket.remove(key, last_revision)
                if entry and entry.revision <= last_revision:
                    self.on_stray(key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WRITERS):
                tasks.create_task(self._write_due())
            await self._guard_store()

    def _on_reconnect(self) -> None:
        """The numbers of another store could agree with ours by chance."""
        self._doubted.update(self._revisions)
        self._reconnected.set()

    async def _write_due(self) -> None:
        while True:
            name = await self._due.get()
            written = self._writing[name] = self._next_write.pop(name)
            await self._write(name)
            del self._writing[name]
            written.set()
            if name in self._next_write:
                self._due.put_nowait(name)

    async def _write(self, name: N) -> None:
        key = self._key_of(name)
        backoff = Backoff(first=0.01, longest=0.5)
        unconfirmed: list[bytes | None] = []
        while True:
            await self._bucket.reach()
            try:
                if name in self._doubted:
                    await self._catch_up(name, key, unconfirmed)
                await self._leadership.held()
                value = self._value_of(name)
                try:
                    await self._swap(name, key, value)
                    return
                except StoreUnavailable:
                    unconfirmed = [*unconfirmed[-1:], value]
                    raise
            except (WrongRevision, StoreUnavailable):
                self._doubted.add(name)
                await backoff.wait()

    async def _catch_up(self, name: N, key: str, unconfirmed: list[bytes | None]) -> None:
        self._doubted.remove(name)
        self._check_term(key, entry := await self._bucket.get(key))
        ours, revision = self._revisions.get(name, ABSENT), entry.revision if entry else ABSENT
        self._note(name, revision)
        if revision != ours:
            if not unconfirmed:
                self.on_surprise(name, entry, ours)
            elif entry and entry.value in unconfirmed:
                self._receipts.wrote(revision)  # Only the reply was lost.

    async def _swap(self, name: N, key: str, value: bytes | None) -> None:
        revision = self._revisions.get(name, ABSENT)
        if value is not None:
            revision = await self._bucket.write(key, value, revision)
            self._receipts.wrote(revision)
            self._note(name, revision)
        elif revision != ABSENT:
            await self._bucket.remove(key, revision)
            self._note(name, ABSENT)

    def _note(self, name: N, revision: int) -> None:
        if (name in self._revisions) == (revision == ABSENT):
            self._receipts.key_came_or_went()
        if revision == ABSENT:
            self._revisions.pop(name, None)
            self._doubted.discard(name)
        else:
            self._revisions[name] = revision

    def _check_term(self, key: str, entry: Entry | None) -> None:
        if entry is not None and _stored_term(entry.value) > self._leadership.term:
            raise Deposed(f"the stored key {key} was written in a later term")

    async def _until_written(self) -> None:
        """Waits for the writes that are under way now."""
        for written in list(self._writing.values()):
            await written.wait()

    async def _guard_store(self) -> None:
        """Repairs a store that was wiped or rolled back, even if nothing else would write."""
        rewrite_due = sweep_due = False
        while True:
            is_sound = not (rewrite_due or sweep_due)
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS if is_sound else _CHECK_SECONDS / 10):
                    await self._reconnected.wait()
            await self._bucket.reach()
            await self._leadership.held()
            rewrite_due |= self._reconnected.is_set()
            self._reconnected.clear()
            with suppress(StoreUnavailable):
                self._receipts.begin_check()
                found = await self._bucket.open()
                await self._until_written()
                # Until the sweep is done, a surplus of keys is no news.
                keys = max(len(self._revisions), found.keys if sweep_due else 0)
                rewrite_due |= not self._receipts.explain(found, keys)
                if rewrite_due:
                    await self._repair()
                    # An older copy brings back what we have removed since.
                    rewrite_due, sweep_due = False, True
                if sweep_due:
                    await self.remove_strays()
                    sweep_due = False

    async def _repair(self) -> None:
        log.warning("the store may differ from memory: rewriting it")
        self._doubted.update(self._revisions)
        names = list(self._revisions)
        for start in range(0, len(names), _REPAIRS_AT_ONCE):
            await self.commit(*names[start : start + _REPAIRS_AT_ONCE])

    async def _read_all(self) -> dict[str, Entry]:
        await self._bucket.reach()
        self._receipts = Receipts((await self._bucket.open()).last_revision)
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

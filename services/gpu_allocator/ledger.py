"""Keeps each node's key in JetStream KV equal to the leader's memory.

A key has one write in flight, and changes made meanwhile share the next. Memory is the truth, so
a write that conflicts or times out is simply made again from memory, unless the key shows a
later term: then we have been deposed.
"""

import asyncio
import logging
from contextlib import suppress

from gpuweave.services.gpu_allocator.records import (
    NodeRecord,
    decode_record,
    encode_record,
    node_key,
    stored_term,
)
from gpuweave.shared.backoff import Backoff, persist
from gpuweave.shared.bus.kv import ABSENT, Bucket, Entry, StoreUnavailable, WrongRevision
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.kube.lease import Deposed, Leadership
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder

log = logging.getLogger(__name__)

_WRITERS = 64
_CHECK_SECONDS = 2


class Ledger(Observer):
    def __init__(self, bucket: Bucket, fleet: Fleet, leadership: Leadership) -> None:
        self.closed_until: dict[str, float] = {}
        self._bucket = bucket
        self._fleet = fleet
        self._leadership = leadership
        self._revisions: dict[str, int] = {}
        self._next_write: dict[str, asyncio.Event] = {}
        self._writing: set[str] = set()
        self._due: asyncio.Queue[str] = asyncio.Queue()
        self._suspect = asyncio.Event()

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        for holder in (old, new):
            if holder is not None and holder.slices:
                self._schedule(holder.node)

    def machine_changed(self, node: str) -> None:
        if node not in self._fleet.nodes:
            self._schedule(node)

    def store_may_be_lost(self) -> None:
        self._suspect.set()

    async def commit(self, *nodes: str) -> None:
        """Returns once the store has these nodes as they are now, and we still lead."""
        for written in [self._schedule(node) for node in nodes]:
            await written.wait()
        await self._leadership.held()

    async def load(self) -> list[NodeRecord]:
        """Reads what earlier leaders stored, and moves our term past theirs.

        A write of theirs that lands later was never confirmed to anyone, so it may be lost.
        """
        entries = await persist(self._read_all, StoreUnavailable)
        if entries and await self._leadership.outwait_unseen_leader():
            entries = await persist(self._read_all, StoreUnavailable)
        # The renewal proves that these terms are older than ours, even if the Lease was reset.
        latest = max((stored_term(entry.value) for entry in entries.values()), default=0)
        await self._leadership.renew(term=latest + 1)
        records = []
        for key, entry in entries.items():
            record = decode_record(entry.value)
            if record is None or node_key(record.node) != key:
                log.warning("the ledger's key %s cannot be read: rebuilding it from the API", key)
                with suppress(StoreUnavailable):
                    await self._bucket.remove(key, entry.revision)
            else:
                self._revisions[record.node] = entry.revision
                records.append(record)
        return records

    async def rewrite(self) -> None:
        """Writes or creates every node's key, which makes an earlier leader's next write fail."""
        with_cards = [node.name for node, machine in self._fleet.machines() if machine.cards]
        await self.commit(*{*self._revisions, *with_cards})

    async def flush(self) -> None:
        await self.commit(*{*self._next_write, *self._writing})

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WRITERS):
                tasks.create_task(self._write_due())
            await self._guard_store()

    def _schedule(self, node: str) -> asyncio.Event:
        written = self._next_write.get(node)
        if written is None:
            written = self._next_write[node] = asyncio.Event()
            if node not in self._writing:
                self._due.put_nowait(node)
        return written

    async def _write_due(self) -> None:
        while True:
            node = await self._due.get()
            written = self._next_write.pop(node)
            self._writing.add(node)
            await self._write(node)
            self._writing.remove(node)
            written.set()
            if node in self._next_write:
                self._due.put_nowait(node)

    async def _write(self, node: str) -> None:
        key = node_key(node)
        backoff = Backoff(longest=0.5)
        while True:
            await self._leadership.held()
            try:
                try:
                    await self._swap(node, key)
                    return
                except WrongRevision:
                    await self._catch_up(node, key)
            except StoreUnavailable:
                self._suspect.set()
                await backoff.wait()

    async def _swap(self, node: str, key: str) -> None:
        state = self._fleet.nodes.get(node)
        revision = self._revisions.get(node, ABSENT)
        if state is not None:
            value = encode_record(state, self._leadership.term, self.closed_until.get(node))
            self._revisions[node] = await self._bucket.write(key, value, revision)
        elif revision != ABSENT:
            await self._bucket.remove(key, revision)
            del self._revisions[node]

    async def _catch_up(self, node: str, key: str) -> None:
        entry = await self._bucket.get(key)
        if entry is not None and stored_term(entry.value) > self._leadership.term:
            raise Deposed(f"the ledger's key for {node} was written in a later term")
        self._revisions[node] = entry.revision if entry else ABSENT

    async def _guard_store(self) -> None:
        """Rewrites a store that was wiped or rolled back, even if nothing else would write."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._suspect.wait()
            await self._leadership.held()
            keys = len(self._revisions.keys() - self._writing)
            last_revision = max(self._revisions.values(), default=0)
            contents = await persist(self._bucket.open, StoreUnavailable)
            lost = contents.keys < keys or contents.last_revision < last_revision
            if lost or self._suspect.is_set():
                log.warning("the store may have lost writes: rewriting it from memory")
                self._suspect.clear()
                for node in list(self._revisions):
                    self._schedule(node)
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

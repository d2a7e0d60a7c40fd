"""Keeps each node's key in JetStream KV equal to the leader's memory."""

from collections.abc import Callable

from gpuweave.services.gpu_allocator.drift import Drift, compare_key, compare_revision
from gpuweave.services.gpu_allocator.records import (
    FORMAT_VERSION,
    NodeRecord,
    encode_record,
    node_key,
)
from gpuweave.shared.bus.kv import ABSENT, Bucket, Entry
from gpuweave.shared.kept_keys import KeptKeys
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder


class Ledger(Observer):
    def __init__(self, bucket: Bucket, fleet: Fleet, leadership: Leadership) -> None:
        self.closed_until: dict[str, float] = {}
        self.on_repair: Callable[[Drift, str], None] = lambda drift, name: None
        """Told the node whose key was wrong, or else the key that has no node."""
        self._bucket = bucket
        self._fleet = fleet
        self._leadership = leadership
        self._keys = KeptKeys(bucket, leadership, node_key, self._encode)
        self._keys.on_surprise = self._surprised
        self._keys.on_stray = lambda key: self.on_repair(Drift.STRAY_KEY, key)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        for holder in (old, new):
            if holder is not None and (holder.slices or holder.node not in self._fleet.nodes):
                self._keys.schedule(holder.node)

    def machine_changed(self, node: str) -> None:
        if node not in self._fleet.nodes:
            self._keys.schedule(node)

    async def commit(self, *nodes: str) -> None:
        """Returns once the store has these nodes as they are now, and we still lead."""
        await self._keys.commit(*nodes)

    async def load(self) -> list[NodeRecord]:
        """Reads what earlier leaders stored, and moves our term past theirs."""
        return await self._keys.load(NodeRecord, FORMAT_VERSION, lambda record: record.node)

    async def rewrite(self) -> None:
        """Writes or creates every node's key, which makes an earlier leader's next write fail."""
        with_cards = [node.name for node, machine in self._fleet.machines() if machine.cards]
        await self._keys.rewrite(*with_cards)

    async def flush(self) -> None:
        await self._keys.flush()

    async def run(self) -> None:
        await self._keys.run()

    async def audit(self) -> None:
        """Reads back each key, and rewrites those that are wrong. Raises StoreUnavailable."""
        for node in list(self._fleet.nodes):
            await self._audit_key(node)
        await self._keys.remove_strays()

    async def _audit_key(self, node: str) -> None:
        written = self._keys.settled_revision(node)
        if written is None or (written == ABSENT and not self._has_grants(node)):
            return
        entry = await self._bucket.get(node_key(node))
        wanted = self._encode(node)
        if wanted is None or self._keys.settled_revision(node) != written:
            return
        if drift := compare_key(entry, written, wanted):
            self._keys.write_over(node, entry)
            self.on_repair(drift, node)

    def _has_grants(self, node: str) -> bool:
        state = self._fleet.nodes.get(node)
        return state is not None and any(holder.has_grant for holder in state.holders.values())

    def _surprised(self, node: str, entry: Entry | None, written: int) -> None:
        if drift := compare_revision(entry, written):
            self.on_repair(drift, node)

    def _encode(self, node: str) -> bytes | None:
        state = self._fleet.nodes.get(node)
        if state is None:
            return None
        return encode_record(state, self._leadership.term, self.closed_until.get(node))

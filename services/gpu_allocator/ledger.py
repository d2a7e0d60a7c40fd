"""Keeps each node's key in JetStream KV equal to the leader's memory."""

from gpuweave.services.gpu_allocator.records import (
    FORMAT_VERSION,
    NodeRecord,
    encode_record,
    node_key,
)
from gpuweave.shared.bus.kv import Bucket
from gpuweave.shared.kept_keys import KeptKeys
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder


class Ledger(Observer):
    def __init__(self, bucket: Bucket, fleet: Fleet, leadership: Leadership) -> None:
        self.closed_until: dict[str, float] = {}
        self._fleet = fleet
        self._leadership = leadership
        self._keys = KeptKeys(bucket, leadership, node_key, self._encode)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        for holder in (old, new):
            if holder is not None and holder.slices:
                self._keys.schedule(holder.node)

    def machine_changed(self, node: str) -> None:
        if node not in self._fleet.nodes:
            self._keys.schedule(node)

    def store_may_be_lost(self) -> None:
        self._keys.store_may_be_lost()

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

    def _encode(self, node: str) -> bytes | None:
        state = self._fleet.nodes.get(node)
        if state is None:
            return None
        return encode_record(state, self._leadership.term, self.closed_until.get(node))

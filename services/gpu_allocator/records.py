"""The stored form of the ledger: one value for each node."""

from typing import Annotated

import msgspec

from gpuweave.shared.api.bus import Name, Namespace
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.meta import Record
from gpuweave.shared.bus.client import MAX_BODY_BYTES
from gpuweave.shared.bus.kv import encode_key
from gpuweave.shared.kept_keys import Stamp, decode_value
from gpuweave.shared.placement.holder import Claim, Holder, claim_holder
from gpuweave.shared.placement.node_state import NodeState

BUCKET = "gpuweave-ledger"
FORMAT_VERSION = 1


class PodHold(Record, frozen=True):
    uid: str
    gpus: tuple[Slice, ...]


class ClaimHold(Record, frozen=True):
    namespace: Namespace
    id: Name
    gpus: tuple[Slice, ...]
    expires_at: Annotated[float, msgspec.Meta(ge=0)]
    terms: str
    exclusive: bool = False
    stated_gflops: int | None = None


class NodeRecord(Stamp, frozen=True):
    node: str
    pods: list[PodHold] = []
    claims: list[ClaimHold] = []
    closed_until: float | None = None

    def claim_holders(self, latest: float) -> list[Holder]:
        """None of them expires after `latest`."""
        return [
            claim_holder(
                c.namespace,
                c.id,
                self.node,
                c.gpus,
                Claim(min(c.expires_at, latest), c.terms, c.exclusive, c.stated_gflops),
            )
            for c in self.claims
        ]


def node_key(node: str) -> str:
    return encode_key("node", node)


def holds_in(value: bytes) -> frozenset[PodHold | ClaimHold] | None:
    """In no order. None if the value cannot be read."""
    record = decode_value(value, NodeRecord)
    return None if record is None else frozenset((*record.pods, *record.claims))


def encode_record(node: NodeState, term: int, closed_until: float | None) -> bytes:
    record = NodeRecord(
        version=FORMAT_VERSION, term=term, node=node.name, closed_until=closed_until
    )
    for holder in node.holders.values():
        if claim := holder.claim:
            record.claims.append(
                ClaimHold(
                    holder.namespace,
                    holder.name,
                    holder.slices,
                    claim.expires_at,
                    claim.terms,
                    claim.exclusive,
                    claim.stated_gflops,
                )
            )
        elif holder.has_grant:
            record.pods.append(PodHold(holder.id, holder.slices))
    value = msgspec.json.encode(record)
    if len(value) > MAX_BODY_BYTES:
        # The write still fences, and a new leader takes the pods' holds from the API anyway.
        record.pods.clear()
        value = msgspec.json.encode(record)
    return value

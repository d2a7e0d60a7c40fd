"""How a pool grows and shrinks, and the resources behind that: GPUNodeClass and GPUNodeClaim."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.api.meta import Record


class Provisioning(Record, frozen=True):
    node_classes: Annotated[tuple[str, ...], Meta(min_length=1)]
    max_nodes: Annotated[int, Meta(ge=0)]


class Compaction(Record, frozen=True):
    idle_for: str = "10m"
    drain: bool = False

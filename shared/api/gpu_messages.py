"""The `gpu.*` subjects, which gpu-allocator answers."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, field

from gpuweave.shared.api.bus import (
    DEFAULT_LEASE_SECONDS,
    Answer,
    Asked,
    Endpoint,
    LeaseSeconds,
    Name,
    Namespace,
    PageRequest,
    Scope,
)
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.meta import Record
from gpuweave.shared.api.reasons import NodeVerdict, Reason

HolderKind = Literal["pod", "claim", "egpu"]
_Value = str | int | float | None
# The longest key that Kubernetes allows a label.
_Label = Annotated[str, Meta(max_length=317)]


class Wanted(Asked, frozen=True):
    """The same values as the pod annotations take."""

    share: _Value = None
    vram: _Value = None
    tflops: _Value = None
    gpu_count: _Value = None
    gpu_model: str | None = None


class ClaimRef(Asked, frozen=True):
    id: Name
    namespace: Namespace = "default"


class RenewRequest(ClaimRef, frozen=True):
    lease_seconds: LeaseSeconds = DEFAULT_LEASE_SECONDS


class AllocateRequest(RenewRequest, frozen=True, kw_only=True):
    request: Wanted
    node_selector: Annotated[dict[_Label, _Label], Meta(max_length=64)] = {}


class ClaimReply(Answer, frozen=True):
    id: str
    node: str
    gpus: tuple[Slice, ...]
    expires_at: str


class ReleaseReply(Answer, frozen=True):
    id: str
    released: bool
    """False if there was no such claim, as after an earlier release."""


class Grant(Record, frozen=True):
    """One holder of cards. A claim's name is its id."""

    kind: HolderKind
    namespace: str
    name: str
    node: str
    gpus: tuple[Slice, ...]
    uid: str | None = None
    expires_at: str | None = None


class ListRequest(PageRequest, frozen=True):
    namespace: Namespace | None = None
    node: Name | None = None
    kind: HolderKind | None = None


class ListReply(Answer, frozen=True):
    items: list[Grant]
    next: str


class Usage(Answer, frozen=True):
    holders: int
    vram_mib: int = field(name="vramMiB")
    compute_milli: int
    gpus_milli: int
    """Each slice's larger fraction of its card, summed."""
    gflops: int


class NamespaceUsage(Usage, frozen=True):
    namespace: str


class Capacity(Answer, frozen=True):
    nodes: int
    cards: int
    vram_mib: int = field(name="vramMiB")


class UsageReply(Answer, frozen=True):
    capacity: Capacity
    used: Usage
    items: list[NamespaceUsage]
    next: str


class PortsRequest(ListRequest, frozen=True):
    ports: frozenset[int] | None = None
    """Only these."""


class PortInUse(Answer, frozen=True):
    node: str
    port: int
    protocol: str
    ip: str
    namespace: str
    pod: str


class PortsReply(Answer, frozen=True):
    items: list[PortInUse]
    next: str


class ExplainRequest(PageRequest, frozen=True):
    """About a stored pod, or else about a request that nobody has made yet."""

    namespace: Namespace = "default"
    pod: Name | None = None
    request: Wanted | None = None

    def __post_init__(self) -> None:
        if (self.pod is None) == (self.request is None):
            raise ValueError("give either `pod` or `request`")


class State(StrEnum):
    WAITING = "waiting"
    FITS = "fits"
    GATED = "gated"
    INVALID = "invalid"
    BOUND = "bound"
    ENDED = "ended"
    NOT_OURS = "not-ours"


class ExplainReply(Answer, frozen=True):
    state: State
    summary: str
    reason: Reason | None = None
    """That of the pod's condition."""
    never_fits: bool = False
    node_count: int = 0
    nodes: list[NodeVerdict] = []
    """Those that fit, then the nearest misses."""
    next: str = ""


class CloseRequest(Asked, frozen=True):
    node: Name
    closed: bool = True
    lease_seconds: LeaseSeconds = DEFAULT_LEASE_SECONDS


class CloseReply(Answer, frozen=True):
    node: str
    closed_until: str | None
    holders: int
    """Holders of cards. While the node is closed this can only fall."""


ALLOCATE = Endpoint(
    "gpu.allocate",
    AllocateRequest,
    ClaimReply,
    "Claim cards until they are released, or the lease runs out.",
)
RENEW = Endpoint("gpu.renew", RenewRequest, ClaimReply, "Extend a claim's lease.")
RELEASE = Endpoint("gpu.release", ClaimRef, ReleaseReply, "Give a claim's cards back.")
LIST = Endpoint("gpu.list", ListRequest, ListReply, "List the holders of cards.")
EXPLAIN = Endpoint(
    "gpu.explain",
    ExplainRequest,
    ExplainReply,
    "Say why a pod waits, or whether a request would fit.",
)
USAGE = Endpoint("gpu.usage", ListRequest, UsageReply, "Sum the fleet's capacity and its use.")
PORTS = Endpoint("gpu.ports", PortsRequest, PortsReply, "List the host ports that pods use.")
CLOSE = Endpoint(
    "gpu.close", CloseRequest, CloseReply, "Stop new grants on a node for a while.", Scope.FLEET
)
ENDPOINTS = (ALLOCATE, RENEW, RELEASE, LIST, EXPLAIN, USAGE, PORTS, CLOSE)

# Each carries a Grant.
GRANTED_EVENT = "events.gpu.granted"
RELEASED_EVENT = "events.gpu.released"

"""The GPU resource: a read-only view of one card."""

from typing import Annotated, Literal

from msgspec import Meta, field

from gpuweave.shared.api.gpu_messages import HolderKind
from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION

GPUS = Kind(API_VERSION, "gpus")

CardState = Literal["Free", "InUse", "Unhealthy", "Unavailable"]


class GpuHolder(Record, frozen=True):
    kind: HolderKind
    namespace: str
    name: str
    vram_mib: int = field(name="vramMiB")
    compute_milli: int
    egpu: Annotated[str, Meta(description="The EGPU within whose slice this one lies.")] = ""


class GpuStatus(Record, frozen=True, kw_only=True):
    node: str
    index: int
    uuid: str
    model: str
    pool: str
    vram_mib: int = field(name="vramMiB")
    tflops: float | None = None
    state: CardState
    message: Annotated[str, Meta(description="Why the card gets no new grant.")] = ""
    granted_vram_mib: int = field(name="grantedVramMiB")
    granted_compute_milli: int
    holder_count: int
    holders: tuple[GpuHolder, ...] = ()


class Gpu(KubeObject, frozen=True):
    """One card and its holders. The controller writes it, and undoes any edit."""

    status: GpuStatus | None = None

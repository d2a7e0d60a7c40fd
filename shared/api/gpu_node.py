"""The GPUNode resource: the cards of one node."""

from typing import Annotated

from msgspec import Meta, field

from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION

GPU_NODES = Kind(API_VERSION, "gpunodes")

MAX_CARDS = 64
MAX_VRAM_MIB = 16 << 20
MAX_TFLOPS = 1_000_000


class CardSpec(Record, frozen=True):
    uuid: Annotated[
        str,
        # The UUID goes into a comma-separated variable that the container runtime obeys.
        Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=128, description="From NVML."),
    ]
    index: Annotated[int, Meta(ge=0, le=1023, description="The card's index on its node.")]
    model: Annotated[str, Meta(min_length=1, max_length=128, description="The driver's name.")]
    vram_mib: Annotated[int, Meta(ge=1, le=MAX_VRAM_MIB, description="Usable memory.")] = field(
        name="vramMiB"
    )
    tflops: (
        Annotated[
            float,
            Meta(ge=0.001, le=MAX_TFLOPS, description="Dense FP16. Default: the model table's."),
        ]
        | None
    ) = None
    healthy: Annotated[bool, Meta(description="An unhealthy card gets no new grant.")] = True
    link: (
        Annotated[int | str, Meta(description="Cards with the same value share an NVLink island.")]
        | None
    ) = None
    numa: Annotated[int, Meta(ge=0, description="The card's NUMA node.")] | None = None


class GpuNodeSpec(Record, frozen=True):
    gpus: Annotated[
        tuple[CardSpec, ...],
        Meta(
            max_length=MAX_CARDS,
            description="The node's cards.",
            extra_json_schema={
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["uuid"],
            },
        ),
    ] = ()


class GpuNode(KubeObject, frozen=True):
    """The cards of the Node that has the same name."""

    spec: GpuNodeSpec = GpuNodeSpec()

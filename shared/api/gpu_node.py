"""The GPUNode resource: the cards of one node."""

from typing import Annotated

from msgspec import Meta, field

from gpuweave.shared.api.meta import Condition, Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION

GPU_NODES = Kind(API_VERSION, "gpunodes")

DRIVER_READY = "DriverReady"
CARDS_USABLE = "CardsUsable"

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
    fault: Annotated[
        str, Meta(max_length=256, description="Why the agent has marked the card unhealthy.")
    ] = ""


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
    agent: Annotated[
        bool, Meta(description="node-agent writes this, so the cards are used only while it lives.")
    ] = False


class GpuNodeStatus(Record, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()


class GpuNode(KubeObject, frozen=True):
    """The cards of the Node that has the same name."""

    spec: GpuNodeSpec = GpuNodeSpec()
    status: GpuNodeStatus | None = None

    def agent_trouble(self, is_alive: bool) -> str:
        """Why its agent cannot vouch for the cards, if it has one and cannot."""
        if not self.spec.agent:
            return ""
        if not is_alive:
            return "its node-agent has gone silent"
        for condition in self.status.conditions if self.status else ():
            if (condition.type, condition.status) == (DRIVER_READY, "False"):
                return f"its node-agent reports that {condition.message}"
        return ""

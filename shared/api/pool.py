"""The GPUPool and SchedulingConfigTemplate resources."""

from typing import Annotated, Literal

from msgspec import Meta

from gpuweave.shared.api.cost import Pricing
from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.pool_status import GpuPoolStatus
from gpuweave.shared.api.provisioning import Compaction, Provisioning
from gpuweave.shared.api.selectors import LabelSelector

GPU_POOLS = Kind(API_VERSION, "gpupools")
TEMPLATES = Kind(API_VERSION, "schedulingconfigtemplates")

DEFAULT = "default"
"""The pool of a node that no GPUPool selects, and the template of a pool that names none."""


_Percent = Annotated[int, Meta(ge=100, le=1000, description="Of each card, that may be granted.")]


class Oversubscription(Record, frozen=True):
    vram_percent: _Percent = 100
    tflops_percent: _Percent = 100


class GpuPoolSpec(Record, frozen=True):
    node_selector: (
        Annotated[
            LabelSelector,
            Meta(description="The pool's nodes. One that several pools select is in the oldest."),
        ]
        | None
    ) = None
    scheduling_config_template: Annotated[
        str, Meta(description="The SchedulingConfigTemplate that places pods on these nodes.")
    ] = DEFAULT
    oversubscription: Oversubscription = Oversubscription()
    provisioning: Annotated[Provisioning, Meta(description="Absent: buy nothing.")] | None = None
    compaction: Compaction = Compaction()
    pricing: Annotated[Pricing, Meta(description="Absent: use costs nothing.")] | None = None
    worker_image: Annotated[
        str, Meta(description="Runs the workers of TensorFusion's remote-mode pods.")
    ] = ""


class GpuPool(KubeObject, frozen=True):
    """A set of nodes. The pool named default has the nodes that no other selects."""

    spec: GpuPoolSpec = GpuPoolSpec()
    status: GpuPoolStatus | None = None


class TemplateSpec(Record, frozen=True):
    policy: Annotated[
        Literal["pack", "spread", "best-fit"],
        Meta(description="How to choose among the nodes and cards that fit."),
    ] = "pack"


class SchedulingConfigTemplate(KubeObject, frozen=True):
    """A placement policy. The one named default serves every pool that names no other."""

    spec: TemplateSpec = TemplateSpec()

"""The GPUPool and SchedulingConfigTemplate resources."""

from typing import Annotated, Literal

from msgspec import Meta

from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.selectors import LabelSelector

GPU_POOLS = Kind(API_VERSION, "gpupools")
TEMPLATES = Kind(API_VERSION, "schedulingconfigtemplates")

DEFAULT = "default"
"""The pool of a node that no GPUPool selects, and the template of a pool that names none."""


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


class GpuPool(KubeObject, frozen=True):
    """A set of nodes. The pool named default has the nodes that no other selects."""

    spec: GpuPoolSpec = GpuPoolSpec()


class TemplateSpec(Record, frozen=True):
    policy: Annotated[
        Literal["pack", "spread", "best-fit"],
        Meta(description="How to choose among the nodes and cards that fit."),
    ] = "pack"


class SchedulingConfigTemplate(KubeObject, frozen=True):
    """A placement policy. The one named default serves every pool that names no other."""

    spec: TemplateSpec = TemplateSpec()

"""The EGPU resource: a slice reserved on named cards, which pods then draw from."""

from typing import Annotated

from msgspec import Meta, field

from gpuweave.shared.api.amounts import Number
from gpuweave.shared.api.gpu_node import MAX_CARDS
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.meta import Condition, Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION

EGPUS = Kind(API_VERSION, "egpus")

_FIXED = {"rule": "self == oldSelf", "message": "an EGPU is fixed: delete it and create another"}


class EgpuCapacity(Record, frozen=True):
    core: Annotated[Number, Meta(description="Percent of each card's compute.")] | None = field(
        default=None, name="QGPUCore"
    )
    memory: Annotated[Number, Meta(description="GiB on each card.")] | None = field(
        default=None, name="QGPUMemory"
    )


class EgpuResources(Record, frozen=True):
    capacity: EgpuCapacity


class EgpuSpec(Record, frozen=True):
    node_name: Annotated[str, Meta(min_length=1, max_length=253)]
    gpu: Annotated[
        tuple[int | str, ...],
        Meta(min_length=1, max_length=MAX_CARDS, description="Card indices or UUIDs."),
    ]
    resources: EgpuResources


class EgpuStatus(Record, frozen=True):
    observed_generation: int | None = None
    available_replicas: Annotated[int, Meta(description="The cards it is held on.")] | None = None
    gpus: Annotated[tuple[Slice, ...], Meta(description="The grant.")] = ()
    conditions: tuple[Condition, ...] = ()


class Egpu(KubeObject, frozen=True):
    """A slice held for a namespace. Its pods draw from it with the annotation gpuweave.io/egpu."""

    spec: Annotated[EgpuSpec, Meta(extra_json_schema={"x-kubernetes-validations": [_FIXED]})]
    status: EgpuStatus | None = None

"""How a pool grows and shrinks, and the resources behind that: GPUNodeClass and GPUNodeClaim."""

import re
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, field

from gpuweave.shared.api.amounts import Memory, Number
from gpuweave.shared.api.gpu_node import MAX_CARDS, MAX_VRAM_MIB
from gpuweave.shared.api.karpenter import NodeClassRef, NodeRequirement
from gpuweave.shared.api.meta import Condition, Kind, KubeObject, ObjectMeta, Record
from gpuweave.shared.api.names import API_VERSION

NODE_CLASSES = Kind(API_VERSION, "gpunodeclasses")
GPU_NODE_CLAIMS = Kind(API_VERSION, "gpunodeclaims")

Duration = Annotated[str, Meta(pattern=r"^([0-9]{1,6}[hms]){1,3}$")]
_Count = Annotated[int, Meta(ge=0, le=100_000)]
_LabelValue = Annotated[str, Meta(pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")]
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}


def seconds_of(duration: str) -> int:
    return sum(int(n) * _UNIT_SECONDS[unit] for n, unit in re.findall(r"(\d+)(\D)", duration))


class Provisioning(Record, frozen=True):
    node_classes: Annotated[tuple[str, ...], Meta(min_length=1)]
    max_nodes: Annotated[_Count, Meta(description="Bought nodes, with those on their way.")]
    min_nodes: Annotated[_Count, Meta(description="Bought nodes to keep, used or not.")] = 0
    warm_cards: Annotated[_Count, Meta(description="Empty cards to keep ready.")] = 0
    max_cost_per_hour: Annotated[Number, Meta(description="Of the bought nodes.")] | None = None
    arrival_timeout: Annotated[
        Duration, Meta(description="How long a new node has to show its cards.")
    ] = "15m"
    retry_after: Annotated[
        Duration, Meta(description="How long an offer that failed to launch is left alone.")
    ] = "5m"


class Compaction(Record, frozen=True):
    idle_for: Annotated[Duration, Meta(description="A bought node goes when idle this long.")] = (
        "10m"
    )
    drain: Annotated[
        bool, Meta(description="Also empty lightly used nodes whose pods fit elsewhere.")
    ] = False


class OfferSpec(Record, frozen=True, kw_only=True):
    instance_type: _LabelValue
    gpu_model: Annotated[str, Meta(min_length=1, max_length=128, description="The driver's name.")]
    gpu_count: Annotated[int, Meta(ge=1, le=MAX_CARDS)]
    vram_mib: Annotated[int, Meta(ge=1, le=MAX_VRAM_MIB, description="Usable, on each card.")] = (
        field(name="vramMiB")
    )
    cpu: Annotated[Number, Meta(description="Allocatable cores.")]
    memory: Annotated[Memory, Meta(description="Allocatable memory.")]
    ephemeral_storage: (
        Annotated[Memory, Meta(description="Allocatable disk. Taken as ample if left out.")] | None
    ) = None
    cost_per_hour: Number


class KarpenterSpec(Record, frozen=True):
    node_class_ref: NodeClassRef
    requirements: Annotated[
        tuple[NodeRequirement, ...],
        Meta(max_length=90, description="Such as zones. The capacity type defaults to on-demand."),
    ] = ()


class NodeTaint(Record, frozen=True):
    key: Annotated[str, Meta(min_length=1)]
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class NodeClassSpec(Record, frozen=True):
    karpenter: KarpenterSpec
    offers: Annotated[
        tuple[OfferSpec, ...],
        Meta(
            min_length=1,
            max_length=100,
            extra_json_schema={
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["instanceType"],
            },
        ),
    ]
    labels: Annotated[dict[str, str], Meta(description="For each new Node.")] = {}
    taints: Annotated[tuple[NodeTaint, ...], Meta(description="For each new Node.")] = ()


class GpuNodeClass(KubeObject, frozen=True):
    """The machines that a pool may buy, and where from."""

    spec: NodeClassSpec

    def offer(self, instance_type: str) -> OfferSpec | None:
        return next((o for o in self.spec.offers if o.instance_type == instance_type), None)


class Phase(StrEnum):
    PENDING = "Pending"
    LAUNCHING = "Launching"
    READY = "Ready"
    DRAINING = "Draining"
    REMOVING = "Removing"
    FAILED = "Failed"


class ClaimSpec(Record, frozen=True):
    pool: str
    node_class: str
    instance_type: Annotated[str, Meta(description="The offer.")]
    cost_per_hour: Annotated[Number, Meta(description="The offer's, when it was bought.")]


class ClaimStatus(Record, frozen=True):
    phase: Phase = Phase.PENDING
    node_name: str = ""
    idle_since: str | None = None
    used: Annotated[bool, Meta(description="Whether the node has ever had a holder.")] = False
    class_generation: Annotated[
        int, Meta(description="Of the GPUNodeClass, when the node was launched.")
    ] = 0
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()


class ClaimMeta(ObjectMeta, frozen=True):
    finalizers: tuple[str, ...] = ()


class GpuNodeClaim(KubeObject, frozen=True):
    """One bought node, from the order to its removal. node-expander writes it."""

    metadata: ClaimMeta
    spec: Annotated[
        ClaimSpec,
        Meta(
            extra_json_schema={
                "x-kubernetes-validations": [
                    {"rule": "self == oldSelf", "message": "a claim's spec cannot change"}
                ]
            }
        ),
    ]
    status: ClaimStatus = ClaimStatus()

    @property
    def ready(self) -> Condition:
        found = (c for c in self.status.conditions if c.type == "Ready")
        return next(found, Condition("Ready", "False"))

"""The fields of Karpenter's NodeClaim that we use."""

from typing import Annotated, Literal

from msgspec import Meta

from gpuweave.shared.api.meta import Condition, Kind, KubeObject, Record
from gpuweave.shared.api.names import PREFIX
from gpuweave.shared.api.node import Taint

NODE_CLAIMS = Kind("karpenter.sh/v1", "nodeclaims")
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
# On a NodeClaim and so on its Node: the name of the GPUNodeClaim.
CLAIM_LABEL = f"{PREFIX}node-claim"

_Filled = Annotated[str, Meta(min_length=1)]


class NodeClassRef(Record, frozen=True):
    group: Annotated[str, Meta(pattern=r"^[^/]+$")]
    kind: _Filled
    name: _Filled


class NodeRequirement(Record, frozen=True):
    key: _Filled
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class NodeClaimSpec(Record, frozen=True):
    node_class_ref: NodeClassRef
    requirements: tuple[NodeRequirement, ...]
    taints: tuple[Taint, ...] = ()
    expire_after: str = ""


class NodeClaimStatus(Record, frozen=True):
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()


class NodeClaim(KubeObject, frozen=True):
    spec: NodeClaimSpec
    status: NodeClaimStatus = NodeClaimStatus()


def fixed_labels(requirements: tuple[NodeRequirement, ...]) -> dict[str, str]:
    """The labels that every node which meets the requirements has."""
    return {r.key: r.values[0] for r in requirements if r.operator == "In" and len(r.values) == 1}

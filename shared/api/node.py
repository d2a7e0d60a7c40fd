"""The fields of a Node that we read."""

from collections.abc import Mapping

from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.names import NATIVE_GPU, PREFIX
from gpuweave.shared.api.selectors import NodeSelector

NODES = Kind("v1", "nodes")
RESOURCE_SLICES = Kind("resource.k8s.io/v1", "resourceslices")
RESOURCE_CLAIMS = Kind("resource.k8s.io/v1", "resourceclaims")
DRA_DRIVER = "gpu.nvidia.com"
MANAGED = f"{PREFIX}managed"
PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
# Annotations that tell the autoscalers to leave a node alone, and the one that lists ours.
MARKS = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
OUR_MARKS = f"{PREFIX}marks"
RELEASED = f"it is released: its label {MANAGED} is not true"

# The device plugin's names for cards that it time-slices or partitions.
_RENAMED_CARDS = (f"{NATIVE_GPU}.", "nvidia.com/mig-")


def is_released(labels: Mapping[str, str]) -> bool:
    """A Node without the label is served if it has a GPUNode."""
    return labels.get(MANAGED, "true") != "true"


def plugin_resource(amounts: Mapping[str, int]) -> str:
    """A resource among these that stands for the device plugin's cards, if any."""
    for name, amount in amounts.items():
        if amount and (name == NATIVE_GPU or name.startswith(_RENAMED_CARDS)):
            return name
    return ""


class Taint(Record, frozen=True):
    key: str
    effect: str
    value: str = ""


class NodeSpec(Record, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeCondition(Record, frozen=True):
    type: str
    status: str


class NodeStatus(Record, frozen=True):
    allocatable: dict[str, str] = {}
    conditions: tuple[NodeCondition, ...] = ()


class Node(KubeObject, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Device(Record, frozen=True):
    name: str


class ResourceSliceSpec(Record, frozen=True):
    node_name: str = ""
    devices: tuple[Device, ...] = ()


class ResourceSlice(KubeObject, frozen=True):
    """Devices that a DRA driver advertises."""

    spec: ResourceSliceSpec


class AllocatedDevice(Record, frozen=True):
    driver: str
    pool: str
    admin_access: bool | None = None


class AllocatedDevices(Record, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Record, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector = NodeSelector()


class ResourceClaimStatus(Record, frozen=True):
    allocation: Allocation = Allocation()


class ResourceClaim(KubeObject, frozen=True):
    """Devices that a pod holds through DRA. It outlasts the driver's slices."""

    status: ResourceClaimStatus = ResourceClaimStatus()

    def nodes_with_cards(self) -> set[str]:
        """Where it holds cards. Admin access, which monitoring uses, holds none."""
        allocation = self.status.allocation
        results = allocation.devices.results
        pools = {one.pool for one in results if one.driver == DRA_DRIVER and not one.admin_access}
        named = {
            name
            for term in allocation.node_selector.node_selector_terms or ()
            for field in term.match_fields
            if field.operator == "In"
            for name in field.values
        }
        return (named or pools) if pools else set()

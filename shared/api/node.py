"""The fields of a Node that we read."""

from gpuweave.shared.api.meta import Kind, KubeObject, Record

NODES = Kind("v1", "nodes")
RESOURCE_SLICES = Kind("resource.k8s.io/v1", "resourceslices")
DRA_DRIVER = "gpu.nvidia.com"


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

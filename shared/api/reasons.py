"""Why a request waits. One vocabulary serves conditions, events, the bus and the CLI."""

from enum import StrEnum

from gpuweave.shared.api.meta import Record


class Reason(StrEnum):
    """The reason of a waiting pod's `PodScheduled` condition."""

    UNSCHEDULABLE = "Unschedulable"
    GANG = "WaitingForGang"
    QUOTA = "QuotaExceeded"
    INVALID = "InvalidRequest"
    BIND_FAILED = "SchedulerError"


class Cause(StrEnum):
    """Why one node does not take a request."""

    NOT_READY = "NotReady"
    CORDONED = "Cordoned"
    CLOSED = "Closed"
    TAINT = "Taint"
    NODE_SELECTOR = "NodeSelector"
    NODE_AFFINITY = "NodeAffinity"
    HOST_PORT = "HostPort"
    POD_AFFINITY = "PodAffinity"
    POD_ANTI_AFFINITY = "PodAntiAffinity"
    TOPOLOGY_SPREAD = "TopologySpread"
    VOLUME = "Volume"
    VOLUME_LIMIT = "VolumeLimit"
    POOL = "Pool"
    NO_DPU = "NoDPU"
    TAKEN = "SlotOrPortTaken"
    EGPU = "EGPU"
    CPU = "CPU"
    MEMORY = "Memory"
    POD_COUNT = "PodCount"
    OTHER_RESOURCE = "OtherResource"
    NO_CARDS = "NoCards"
    OTHER_OWNER = "OtherOwner"
    GPU_MODEL = "GPUModel"
    UNKNOWN_TFLOPS = "UnknownTFLOPS"
    GPU_COUNT = "GPUCount"
    GPU_MEMORY = "GPUMemory"
    GPU_COMPUTE = "GPUCompute"


class Miss(Record, frozen=True):
    """One cause on one node. The figures, where the cause has any, are in `unit`."""

    cause: Cause
    message: str
    fix: str
    requested: int | None = None
    used: int | None = None
    capacity: int | None = None
    unit: str = ""


class NodeVerdict(Record, frozen=True, omit_defaults=False):
    node: str
    misses: tuple[Miss, ...] = ()

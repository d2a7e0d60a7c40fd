"""The few fields that the rules read."""

from datetime import datetime

import msgspec


class _Fields(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class Owner(_Fields, frozen=True):
    uid: str
    controller: bool = False


class Metadata(_Fields, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None


class Port(_Fields, frozen=True):
    host_port: int = 0
    protocol: str = "TCP"


class Container(_Fields, frozen=True):
    ports: tuple[Port, ...] = ()


class PodSpec(_Fields, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""
    node_selector: dict[str, str] = {}
    containers: tuple[Container, ...] = ()


class Condition(_Fields, frozen=True):
    type: str
    status: str
    message: str = ""


class PodStatus(_Fields, frozen=True):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()


class PodObject(_Fields, frozen=True):
    metadata: Metadata
    spec: PodSpec
    status: PodStatus = PodStatus()


class Slice(_Fields, frozen=True):
    uuid: str
    vram: int = msgspec.field(name="vramMiB")
    compute: int = msgspec.field(name="computeMilli", default=0)


class Taint(_Fields, frozen=True):
    key: str


class NodeSpec(_Fields, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(_Fields, frozen=True):
    allocatable: dict[str, str] = {}


class NodeObject(_Fields, frozen=True):
    metadata: Metadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Card(_Fields, frozen=True):
    uuid: str
    model: str
    vram: int = msgspec.field(name="vramMiB")
    healthy: bool = True


class Inventory(_Fields, frozen=True):
    gpus: tuple[Card, ...] = ()


class GpuNodeObject(_Fields, frozen=True):
    spec: Inventory = Inventory()


class Totals(_Fields, frozen=True):
    vram: str | int | None = None
    gpus: str | float | None = None
    pods: int | None = None


class QuotaSpec(_Fields, frozen=True):
    total: Totals = Totals()


class QuotaObject(_Fields, frozen=True):
    spec: QuotaSpec = QuotaSpec()


class LeaseSpec(_Fields, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    lease_transitions: int = 0
    acquire_time: datetime | None = None
    renew_time: datetime | None = None


class LeaseObject(_Fields, frozen=True):
    metadata: Metadata
    spec: LeaseSpec

"""The fields of a Pod that we read. Decoding drops the rest, so never write one of these back."""

from typing import Any

from msgspec import field

from gpuweave.shared.api.affinity import Affinity, SpreadConstraint
from gpuweave.shared.api.meta import Condition, Kind, KubeObject, Record

PODS = Kind("v1", "pods")
ENDED_PHASES = ("Succeeded", "Failed")


class Resources(Record, frozen=True):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class ContainerPort(Record, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"
    name: str = ""


class Container(Record, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class Toleration(Record, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class SchedulingGate(Record, frozen=True):
    name: str


class PodSpec(Record, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, str] | None = None
    node_name: str = ""
    scheduler_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None
    preemption_policy: str = ""
    host_network: bool = False
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[dict[str, Any], ...] = ()
    resource_claims: tuple[Any, ...] = ()


class ContainerStatus(Record, frozen=True):
    name: str
    resources: Resources | None = None
    allocated_resources: dict[str, str] | None = None


class PodStatus(Record, frozen=True):
    phase: str = ""
    qos_class: str = ""
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    def condition(self, type_: str) -> Condition | None:
        return next((c for c in self.conditions if c.type == type_), None)


class Pod(KubeObject, frozen=True):
    spec: PodSpec
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ENDED_PHASES

    @property
    def waits(self) -> bool:
        return not (self.spec.node_name or self.finished or self.metadata.deletion_timestamp)

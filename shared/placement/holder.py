"""Whatever takes room on a node: a pod, ours or not, or a claim made on the bus."""

from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.gang import GangKey, gang_of
from gpuweave.shared.api.grant import Slice, decode_grant
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import WHOLE_CARD, decode_requests
from gpuweave.shared.placement.machine import CLAIM_SLOTS
from gpuweave.shared.placement.relations import Relations, relations_of
from gpuweave.shared.placement.resources import pod_resources
from gpuweave.shared.placement.volumes.needs import PodVolumes, VolumeChoice, volumes_of


class HostPort(NamedTuple):
    port: int
    protocol: str
    ip: str


class Claim(Struct, frozen=True, gc=False):
    expires_at: float
    terms: str
    """A digest of what was asked for, to tell a repeat from a different request."""
    exclusive: bool = False


class Holder(Struct, frozen=True, gc=False):
    id: str
    """A pod's UID, or a claim's namespace and name."""
    node: str
    namespace: str = ""
    name: str = ""
    resources: dict[str, int] = {}
    slices: tuple[Slice, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    claim: Claim | None = None
    grant_unreadable: bool = False
    exclusive: bool = False
    """It asked for whole cards."""
    labels: dict[str, str] = {}
    relations: Relations | None = None
    volumes: PodVolumes | None = None
    volume_choices: tuple[VolumeChoice, ...] = ()
    """Set only between the decision and the bind."""
    service: str = ""
    gang: GangKey | None = None
    priority: int = 0
    created: str = ""
    leaving: str | None = None
    """For a pod that is being deleted, when its grace period ends."""
    pinned: bool = False
    """Part of its node, as a DaemonSet's pod is: it never ends, and would come straight back."""
    reserved: bool = False
    """Not a grant, but room kept for a pod that still waits."""

    @property
    def has_grant(self) -> bool:
        return bool(self.slices) and not self.reserved

    @property
    def kind(self) -> Literal["pod", "claim"]:
        return "claim" if self.claim else "pod"


def claim_id(namespace: str, name: str) -> str:
    return f"{namespace}/{name}"


def claim_holder(
    namespace: str, name: str, node: str, slices: tuple[Slice, ...], claim: Claim
) -> Holder:
    resources = {CLAIM_SLOTS: len(slices)}
    return Holder(
        claim_id(namespace, name),
        node,
        namespace,
        name,
        resources,
        slices,
        claim=claim,
        exclusive=claim.exclusive,
    )


def pod_holder(
    pod: Pod, node: str, slices: tuple[Slice, ...] = (), choices: tuple[VolumeChoice, ...] = ()
) -> Holder:
    metadata = pod.metadata
    owner = metadata.controller
    return Holder(
        id=metadata.uid,
        node=node,
        namespace=metadata.namespace,
        name=metadata.name,
        resources=pod_resources(pod),
        slices=slices,
        exclusive=bool(slices) and _wants_whole_cards(pod),
        host_ports=host_ports(pod),
        labels=metadata.labels,
        relations=relations_of(pod),
        volumes=volumes_of(pod),
        volume_choices=choices,
        service=service_of(pod),
        gang=gang_of(metadata),
        priority=pod.spec.priority,
        created=metadata.creation_timestamp or "",
        leaving=metadata.deletion_timestamp,
        pinned=owner is not None and owner.kind in ("DaemonSet", "Node"),
    )


def _wants_whole_cards(pod: Pod) -> bool:
    try:
        return decode_requests(pod.metadata.annotations[names.REQUEST])[0].share_milli == WHOLE_CARD
    except (KeyError, ValueError):
        return False


def reservation_id(uid: str) -> str:
    return f"{uid} reserved"


def reservation_of(holder: Holder) -> Holder:
    return replace(holder, id=reservation_id(holder.id), reserved=True)


def service_of(pod: Pod) -> str:
    """The controller of which the pod is a replica. The pods of a Job or a gang are not."""
    owner = pod.metadata.controller
    return "" if owner is None or owner.kind == "Job" or gang_of(pod.metadata) else owner.uid


def bound_holder(pod: Pod) -> Holder:
    """What a bound pod holds. Only a pod of our scheduler can have a grant."""
    ours = pod.spec.scheduler_name == names.SCHEDULER
    stored = pod.metadata.annotations.get(names.ALLOCATION) if ours else None
    try:
        slices = () if stored is None else decode_grant(stored)
    except ValueError:
        return replace(pod_holder(pod, pod.spec.node_name), grant_unreadable=True)
    return pod_holder(pod, pod.spec.node_name, slices)


def host_ports(pod: Pod) -> tuple[HostPort, ...]:
    sidecars = (container for container in pod.spec.init_containers if container.is_sidecar)
    return tuple(
        HostPort(port.host_port, port.protocol, port.host_ip or "0.0.0.0")
        for container in (*sidecars, *pod.spec.containers)
        for port in container.ports
        if port.host_port > 0
    )

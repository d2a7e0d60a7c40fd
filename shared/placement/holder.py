"""Whatever takes room on a node: a pod, ours or not, a claim made on the bus, or an EGPU."""

from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.egpu import Egpu
from gpuweave.shared.api.gang import GangKey, gang_of
from gpuweave.shared.api.gpu_messages import HolderKind
from gpuweave.shared.api.grant import Slice, decode_grant
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import WHOLE_CARD, Requests, decode_requests
from gpuweave.shared.placement.machine import CLAIM_SLOTS
from gpuweave.shared.placement.quota import stated_gflops
from gpuweave.shared.placement.relations import Relations, relations_of
from gpuweave.shared.placement.resources import pod_resources
from gpuweave.shared.placement.scope import Scope, scope_of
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
    stated_gflops: int | None = None


Token = tuple[str, str]
"""An annotation whose value only one live pod may have."""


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
    stated_gflops: int | None = None
    scope: Scope = ()
    tokens: tuple[Token, ...] = ()
    egpu: Literal["", "held", "granted"] = ""
    """For an EGPU: whether its status shows the grant yet."""
    drawn_from: str = ""
    """The id of the EGPU inside whose slice the pod's lie."""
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
    def metadata(self) -> ObjectMeta:
        """Enough to name its pod."""
        return ObjectMeta(name=self.name, namespace=self.namespace, uid=self.id)

    @property
    def has_grant(self) -> bool:
        return bool(self.slices) and not self.reserved

    @property
    def may_use_cards(self) -> bool:
        return self.has_grant or self.grant_unreadable

    @property
    def kind(self) -> HolderKind:
        return "claim" if self.claim else "egpu" if self.egpu else "pod"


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
        stated_gflops=claim.stated_gflops,
    )


def egpu_id(namespace: str, name: str) -> str:
    return f"egpu {namespace} {name}"


def egpu_holder(egpu: Egpu, slices: tuple[Slice, ...], state: Literal["held", "granted"]) -> Holder:
    namespace, name = egpu.metadata.namespace, egpu.metadata.name
    holder_id, node = egpu_id(namespace, name), egpu.spec.node_name
    return Holder(holder_id, node, namespace, name, slices=slices, egpu=state, pinned=True)


def pod_holder(
    pod: Pod, node: str, slices: tuple[Slice, ...] = (), choices: tuple[VolumeChoice, ...] = ()
) -> Holder:
    metadata = pod.metadata
    owner = metadata.controller
    requests = _requests(pod) if slices else ()
    return Holder(
        id=metadata.uid,
        node=node,
        namespace=metadata.namespace,
        name=metadata.name,
        resources=pod_resources(pod),
        slices=slices,
        exclusive=any(request.share_milli == WHOLE_CARD for request in requests),
        stated_gflops=stated_gflops(requests),
        scope=scope_of(pod) if slices else (),
        tokens=tokens_of(pod),
        drawn_from=egpu_id(metadata.namespace, requests[0].egpu)
        if requests and requests[0].egpu
        else "",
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


def _requests(pod: Pod) -> Requests:
    try:
        return decode_requests(pod.metadata.annotations[names.REQUEST])
    except (KeyError, ValueError):
        return ()


def tokens_of(pod: Pod) -> tuple[Token, ...]:
    annotations = pod.metadata.annotations if pod.spec.scheduler_name == names.SCHEDULER else {}
    return tuple(
        [(key, annotations[key]) for key in (names.SLOT, names.PORT) if key in annotations]
    )


def reservation_id(uid: str) -> str:
    return f"{uid} reserved"


def reservation_of(holder: Holder) -> Holder:
    return replace(holder, id=reservation_id(holder.id), reserved=True)


def service_of(pod: Pod) -> str:
    """The controller of which the pod is a replica. The pods of a Job or a gang are not."""
    owner = pod.metadata.controller
    return "" if owner is None or owner.kind == "Job" or gang_of(pod.metadata) else owner.uid


def bound_slices(scheduler: str, stored: str | None) -> tuple[Slice, ...] | None:
    """None if the stored grant cannot be read. Only a pod of our scheduler can have one."""
    try:
        return decode_grant(stored) if stored is not None and scheduler == names.SCHEDULER else ()
    except ValueError:
        return None


def bound_holder(pod: Pod) -> Holder:
    slices = bound_slices(pod.spec.scheduler_name, pod.metadata.annotations.get(names.ALLOCATION))
    holder = pod_holder(pod, pod.spec.node_name, slices or ())
    return replace(holder, grant_unreadable=True) if slices is None else holder


def host_ports(pod: Pod) -> tuple[HostPort, ...]:
    sidecars = (container for container in pod.spec.init_containers if container.is_sidecar)
    return tuple(
        HostPort(port.host_port, port.protocol, port.host_ip or "0.0.0.0")
        for container in (*sidecars, *pod.spec.containers)
        for port in container.ports
        if port.host_port > 0
    )

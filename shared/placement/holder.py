"""Whatever takes room on a node: a pod, ours or not, or a claim made on the bus."""

from typing import Literal, NamedTuple

from msgspec import Struct

from gpuweave.shared.api import names
from gpuweave.shared.api.grant import Slice, decode_grant
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.machine import CLAIM_SLOTS
from gpuweave.shared.placement.resources import pod_resources


class HostPort(NamedTuple):
    port: int
    protocol: str
    ip: str


class Claim(Struct, frozen=True, gc=False):
    expires_at: float
    terms: str
    """A digest of what was asked for, to tell a repeat from a different request."""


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

    @property
    def kind(self) -> Literal["pod", "claim"]:
        return "claim" if self.claim else "pod"


def claim_id(namespace: str, name: str) -> str:
    return f"{namespace}/{name}"


def claim_holder(
    namespace: str, name: str, node: str, slices: tuple[Slice, ...], claim: Claim
) -> Holder:
    resources = {CLAIM_SLOTS: len(slices)}
    return Holder(claim_id(namespace, name), node, namespace, name, resources, slices, claim=claim)


def pod_holder(pod: Pod, node: str, slices: tuple[Slice, ...], unreadable: bool = False) -> Holder:
    metadata = pod.metadata
    return Holder(
        id=metadata.uid,
        node=node,
        namespace=metadata.namespace,
        name=metadata.name,
        resources=pod_resources(pod),
        slices=slices,
        host_ports=host_ports(pod),
        grant_unreadable=unreadable,
    )


def bound_holder(pod: Pod) -> Holder:
    """What a bound pod holds. Only a pod of our scheduler can have a grant."""
    ours = pod.spec.scheduler_name == names.SCHEDULER
    stored = pod.metadata.annotations.get(names.ALLOCATION) if ours else None
    try:
        slices = () if stored is None else decode_grant(stored)
    except ValueError:
        return pod_holder(pod, pod.spec.node_name, (), unreadable=True)
    return pod_holder(pod, pod.spec.node_name, slices)


def host_ports(pod: Pod) -> tuple[HostPort, ...]:
    sidecars = (container for container in pod.spec.init_containers if container.is_sidecar)
    return tuple(
        HostPort(port.host_port, port.protocol, port.host_ip or "0.0.0.0")
        for container in (*sidecars, *pod.spec.containers)
        for port in container.ports
        if port.host_port > 0
    )

"""Whatever takes room on a node: a pod, ours or not, or a claim made on the bus."""

from typing import NamedTuple

from msgspec import Struct

from gpuweave.shared.api import names
from gpuweave.shared.api.grant import Slice, decode_grant
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.resources import pod_resources


class HostPort(NamedTuple):
    port: int
    protocol: str
    ip: str


class Holder(Struct, frozen=True, gc=False):
    id: str
    """A pod's UID, or a claim's namespace and name."""
    node: str
    namespace: str = ""
    name: str = ""
    resources: dict[str, int] = {}
    slices: tuple[Slice, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    expires_at: float | None = None
    """Set for claims, and only for them."""
    grant_unreadable: bool = False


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

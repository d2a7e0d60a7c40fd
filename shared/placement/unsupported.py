"""Placement rules that we do not check. A pod with one is refused, never placed without it."""

from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.holder import host_ports

_PLACED_VOLUMES = (
    "persistentVolumeClaim",
    "ephemeral",
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cinder",
    "gcePersistentDisk",
    "iscsi",
    "portworxVolume",
    "rbd",
    "vsphereVolume",
)


def unsupported_rules(pod: Pod) -> list[str]:
    """The fields that hold such rules."""
    spec = pod.spec
    ports = any(container.ports for container in spec.containers)
    found = {
        "spec.affinity": spec.affinity,
        "spec.topologySpreadConstraints": spec.topology_spread_constraints,
        "spec.resourceClaims": spec.resource_claims,
        "spec.containers[].ports[].hostPort": host_ports(pod) or (spec.host_network and ports),
        **{
            f"spec.volumes[].{source}": True
            for volume in spec.volumes
            for source in _PLACED_VOLUMES
            if source in volume
        },
    }
    return [field for field, present in found.items() if present]


def unsupported_message(fields: list[str]) -> str:
    return (
        f"gpuweave cannot honour {', '.join(fields)}, and will not place the pod as if that "
        "were absent. Remove it, or ask for a whole card through another scheduler"
    )

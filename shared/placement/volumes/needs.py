"""The volumes that a pod names, and those chosen for it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.volumes.in_tree import PLUGINS, Handle

_PLACED_SOURCES = frozenset(
    ("persistentVolumeClaim", "ephemeral", "iscsi", "rbd", *(plugin.source for plugin in PLUGINS))
)


class ClaimUse(NamedTuple):
    key: str
    owner: str | None = None
    """For an ephemeral volume, the UID of the pod that must own the claim."""


class Disk(NamedTuple):
    """Named in the pod itself. Pods on one node share it only if it is `shared` for them all."""

    name: str
    shared: bool


class PodVolumes(Struct, frozen=True, gc=False, cache_hash=True):
    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[Disk, ...] = ()
    handles: tuple[Handle, ...] = ()
    """Named in the pod itself, and attached by a CSI driver."""


class VolumeChoice(Struct, frozen=True, gc=False):
    """What must be written, before the pod binds, for a claim that waits for its first consumer."""

    claim: str
    claim_uid: str
    volume: str = ""
    """Empty where one is to be provisioned for the holder's node."""


def volumes_of(pod: Pod) -> PodVolumes | None:
    """None for a pod with no volume that bears on placement."""
    volumes = [volume for volume in pod.spec.volumes if not _PLACED_SOURCES.isdisjoint(volume)]
    if not volumes:
        return None
    metadata = pod.metadata
    claims: dict[str, str | None] = {}
    for volume in volumes:
        if "ephemeral" in volume:
            claims[f"{metadata.name}-{volume.get('name')}"] = metadata.uid
        elif source := volume.get("persistentVolumeClaim"):
            claims.setdefault(source.get("claimName", ""), None)
    return PodVolumes(
        tuple(ClaimUse(f"{metadata.namespace}/{name}", owner) for name, owner in claims.items()),
        tuple(disk for volume in volumes for disk in _disks(volume)),
        tuple(p.handle(v[p.source]) for v in volumes for p in PLUGINS if v.get(p.source)),
    )


def _disks(volume: dict[str, Any]) -> Iterator[Disk]:
    if disk := volume.get("awsElasticBlockStore"):
        yield Disk(f"EBS volume {disk.get('volumeID')}", False)
    elif disk := volume.get("gcePersistentDisk"):
        yield Disk(f"GCE disk {disk.get('pdName')}", bool(disk.get("readOnly")))
    elif disk := volume.get("iscsi"):
        yield Disk(f"iSCSI target {disk.get('iqn')}", bool(disk.get("readOnly")))
    elif disk := volume.get("rbd"):
        image = f"{disk.get('pool', 'rbd')}/{disk.get('image')}"
        for monitor in disk.get("monitors") or ():
            yield Disk(f"RBD image {image} at {monitor}", bool(disk.get("readOnly")))

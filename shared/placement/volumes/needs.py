"""The volumes that a pod names, and those chosen for it."""

from msgspec import Struct

from gpuweave.shared.api.pod import Pod


class PodVolumes(Struct, frozen=True, gc=False, cache_hash=True):
    pass


class VolumeChoice(Struct, frozen=True, gc=False):
    """What must be written, before the pod binds, for a claim that waits for its first consumer."""


def volumes_of(pod: Pod) -> PodVolumes | None:
    """None for a pod with no volume that bears on placement."""
    return None

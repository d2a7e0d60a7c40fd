"""A pod's rules about other pods, in a hashable normal form."""

from msgspec import Struct

from gpuweave.shared.api.pod import Pod


class Relations(Struct, frozen=True, gc=False, cache_hash=True):
    pass


def relations_of(pod: Pod) -> Relations | None:
    """None for a pod that has no such rule."""
    return None

"""What the driver says of a node's cards at one moment."""

from typing import NamedTuple

from gpuweave.shared.api.gpu_node import CardSpec


class Process(NamedTuple):
    """One process on one card."""

    pid: int
    uuid: str
    pod_uid: str
    """Empty outside any pod."""
    vram_mib: int
    busy_percent: int = 0


class Reading(NamedTuple):
    cards: tuple[CardSpec, ...] = ()
    left_out: tuple[str, ...] = ()
    """Each names a card that cannot be offered, and why."""
    processes: tuple[Process, ...] = ()

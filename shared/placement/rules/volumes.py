"""Volumes."""

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, NodeState
from gpuweave.shared.placement.rules.check import Check
from gpuweave.shared.placement.volumes.needs import VolumeChoice


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    return None


def choose_volumes(fleet: Fleet, demand: Demand, node: NodeState) -> tuple[VolumeChoice, ...]:
    """Asked only about a node that passed the check."""
    return ()

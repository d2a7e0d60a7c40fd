"""What stands in the way of a demand that fits nowhere, and so which changes may help it."""

from enum import IntEnum

from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.rules.gpu import large_enough
from gpuweave.shared.placement.rules.node_resources import allocatable
from gpuweave.shared.placement.rules.registry import MACHINE_RULES, ROOM_RULES


class Blocker(IntEnum):
    """Each is cured by more kinds of change than the one before."""

    MEMBERS = 0
    """Its gang is incomplete."""
    MACHINES = 1
    """No node would take it even when empty."""
    ROOM = 2
    RELATIONS = 3
    """Some node has room, but a rule about other pods or volumes refuses it."""


def hopeful_nodes(fleet: Fleet, demand: Demand) -> Mask:
    """Those that could take the demand if enough holders left."""
    mask = fitting_nodes(fleet, demand, MACHINE_RULES)
    for resource, amount in demand.resources:
        mask &= allocatable(fleet, resource) >= amount
    if demand.gpu is not None:
        mask &= large_enough(fleet, demand.gpu)
    return mask


def blocker_of(fleet: Fleet, demand: Demand) -> Blocker:
    hopeful = hopeful_nodes(fleet, demand)
    if not hopeful.any():
        return Blocker.MACHINES
    has_room = hopeful & fitting_nodes(fleet, demand, ROOM_RULES)
    return Blocker.RELATIONS if has_room.any() else Blocker.ROOM

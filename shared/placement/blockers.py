"""What stands in the way of a demand that fits nowhere, and so which changes may help it."""

from enum import IntEnum

import numpy as np

from gpuweave.shared.placement.allowance import excesses_by_kind
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.quota import amounts_on
from gpuweave.shared.placement.rules.gpu import large_enough
from gpuweave.shared.placement.rules.node_resources import allocatable
from gpuweave.shared.placement.rules.registry import MACHINE_RULES, ROOM_RULES


class Blocker(IntEnum):
    """For a gang, the highest among its members counts."""

    MEMBERS = 0
    """Its gang is incomplete."""
    MACHINES = 1
    """No node would take it even when empty."""
    ROOM = 2
    RELATIONS = 3
    """Some node has room, but a rule about other pods or volumes refuses it."""
    QUOTA = 4


def hopeful_nodes(fleet: Fleet, demand: Demand) -> Mask:
    """Those that could take the demand if enough holders left."""
    mask = fitting_nodes(fleet, demand, MACHINE_RULES)
    for resource, amount in demand.resources:
        mask &= allocatable(fleet, resource) >= amount
    if demand.gpu is not None and not demand.draws:
        mask &= large_enough(fleet, demand.gpu)
    return mask


def quota_in_the_way(fleet: Fleet, demand: Demand) -> list[str]:
    """What a quota refuses on every card of the fleet that could serve the demand."""
    excesses = excesses_by_kind(fleet, demand)
    if not excesses or None in excesses:
        return excesses.get(None, [])
    kinds = [fleet.kinds[index] for index in np.unique(fleet.card_kind).tolist() if index]
    serving = [kind for kind in kinds if amounts_on(demand.requests, kind)]
    return excesses[serving[0]] if serving and all(kind in excesses for kind in serving) else []


def blocker_of(fleet: Fleet, demand: Demand) -> Blocker:
    if quota_in_the_way(fleet, demand):
        return Blocker.QUOTA
    if excesses_by_kind(fleet, demand):
        return Blocker.RELATIONS
    hopeful = hopeful_nodes(fleet, demand)
    if not hopeful.any():
        return Blocker.MACHINES
    has_room = hopeful & fitting_nodes(fleet, demand, ROOM_RULES)
    return Blocker.RELATIONS if has_room.any() else Blocker.ROOM

"""The decision: filter the nodes, take the one that the policy likes best, choose its cards."""

import numpy as np
from msgspec import Struct

from gpuweave.shared.api.grant import Slice
from gpuweave.shared.placement.cards import card_choices, need_on
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask, NodeState
from gpuweave.shared.placement.packing.policy import Policy
from gpuweave.shared.placement.rules.node_resources import has_resources
from gpuweave.shared.placement.rules.registry import checks


class Placement(Struct, frozen=True, gc=False):
    node: str
    slices: tuple[Slice, ...]


def fitting_nodes(fleet: Fleet, demand: Demand) -> Mask:
    mask = fleet.present.copy()
    for check in checks(fleet, demand):
        mask &= check.passes()
    return mask


def has_room(node: NodeState, demand: Demand) -> bool:
    """A quick look at one node's resources and cards. The other rules may still refuse it."""
    return (
        node.machine is not None
        and (demand.gpu is None or bool(card_choices(node, demand.gpu)))
        and has_resources(node, node.machine, demand)
    )


def place(fleet: Fleet, demand: Demand, policy: Policy) -> Placement | None:
    """Changes nothing: the caller adds the holder."""
    rows = np.flatnonzero(fitting_nodes(fleet, demand))
    if not len(rows):
        return None
    node, machine = fleet.at(int(rows[policy.costs(fleet, demand, rows).argmin()]))
    request = demand.gpu
    if request is None:
        return Placement(node.name, ())
    slices = []
    for position in sorted(policy.choose_cards(fleet, node, demand, card_choices(node, request))):
        card = machine.cards[position]
        need = need_on(request, card.kind)
        assert need is not None
        slices.append(
            Slice(
                uuid=card.uuid,
                vram_mib=need.vram_mib,
                compute_milli=need.compute_milli,
                containers=request.containers,
            )
        )
    return Placement(node.name, tuple(slices))

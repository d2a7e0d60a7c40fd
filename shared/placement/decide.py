"""The decision: filter the nodes, take the best by preferences and policy, choose its cards."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from gpuweave.shared.api.grant import Slice
from gpuweave.shared.placement.cards import card_choices, need_on
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Ints, Mask, NodeState
from gpuweave.shared.placement.packing.policy import Policy
from gpuweave.shared.placement.rules.check import PreFilter
from gpuweave.shared.placement.rules.links import best_linked
from gpuweave.shared.placement.rules.node_resources import has_resources
from gpuweave.shared.placement.rules.registry import ALL_RULES, PREFERENCES, checks
from gpuweave.shared.placement.rules.replicas import apart
from gpuweave.shared.placement.rules.volumes import choose_volumes
from gpuweave.shared.placement.volumes.needs import VolumeChoice


class Placement(Struct, frozen=True, gc=False):
    node: str
    slices: tuple[Slice, ...]
    volumes: tuple[VolumeChoice, ...] = ()


def fitting_nodes(fleet: Fleet, demand: Demand, rules: Iterable[PreFilter] = ALL_RULES) -> Mask:
    mask = fleet.present.copy()
    for check in checks(fleet, demand, rules):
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
    node, machine = fleet.at(_best_row(fleet, demand, policy, rows))
    volumes = choose_volumes(fleet, demand, node) if demand.volumes else ()
    request = demand.gpu
    if request is None:
        return Placement(node.name, (), volumes)
    choices = best_linked(machine, card_choices(node, request), request.count)
    slices = []
    for position in sorted(
        policy.choose_cards(fleet, node, demand, apart(fleet, demand, node, choices))
    ):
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
    return Placement(node.name, tuple(slices), volumes)


def _best_row(fleet: Fleet, demand: Demand, policy: Policy, rows: Ints) -> int:
    if len(rows) == 1:
        return int(rows[0])
    costs = policy.costs(fleet, demand, rows)
    if scores := [score for pre_score in PREFERENCES if (score := pre_score(fleet, demand))]:
        costs = (costs - costs.min()) / max(float(np.ptp(costs)), 1.0)
        costs += sum(score(rows) for score in scores)
    return int(rows[costs.argmin()])

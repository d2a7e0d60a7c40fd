"""Volumes: claims must be usable, their volumes in reach and free, and attachable."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.rules.check import Check, Shortfall
from gpuweave.shared.placement.volumes.claims import (
    affinity_shortfalls,
    barred,
    obstacle_to,
    zone_shortfalls,
)
from gpuweave.shared.placement.volumes.index import VolumeIndex
from gpuweave.shared.placement.volumes.needs import PodVolumes, VolumeChoice
from gpuweave.shared.placement.volumes.sharing import (
    disk_shortfall,
    exclusive_shortfalls,
    limit_shortfalls,
)
from gpuweave.shared.placement.volumes.unbound import plan_claims


class _Volumes(NamedTuple):
    size: int
    found: list[Shortfall]

    def passes(self) -> Mask:
        mask = np.ones(self.size, np.bool_)
        for shortfall in self.found:
            mask &= shortfall.gap == 0
        return mask

    def shortfalls(self) -> Iterable[Shortfall]:
        return self.found


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    if demand.volumes is None:
        return None
    return _Volumes(fleet.size, list(_shortfalls(fleet.index(VolumeIndex), demand.volumes)))


def choose_volumes(fleet: Fleet, demand: Demand, node: NodeState) -> tuple[VolumeChoice, ...]:
    """Asked only about a node that passed the check."""
    uses = demand.volumes.claims if demand.volumes else ()
    claims = (fleet.facts.storage.claims[use.key] for use in uses)
    plans = plan_claims(fleet.index(VolumeIndex), (claim for claim in claims if not claim.bound))
    return tuple(plan.choice(node.row) for plan in plans)


def _shortfalls(index: VolumeIndex, volumes: PodVolumes) -> Iterator[Shortfall]:
    storage = index.storage
    unbound = []
    for use in volumes.claims:
        name = use.key.partition("/")[2]
        if obstacle := obstacle_to(storage, use):
            yield barred(
                f"waiting for claim {name}",
                np.ones(index.fleet.size, np.bool_),
                f"claim {name} {obstacle.state}",
                obstacle.fix,
                lasting=obstacle.lasting,
            )
            continue
        claim = storage.claims[use.key]
        yield from exclusive_shortfalls(index, claim)
        if not claim.bound:
            unbound.append(claim)
            continue
        volume = storage.volumes[claim.spec.volume_name]
        yield from affinity_shortfalls(index, name, volume)
        # kube-scheduler reads no zone labels from the volume of an ephemeral claim.
        if use.owner is None:
            yield from zone_shortfalls(index, name, volume)
    for plan in plan_claims(index, unbound):
        yield from plan.shortfalls
    for disk in volumes.disks:
        yield disk_shortfall(index, disk)
    yield from limit_shortfalls(index, volumes)

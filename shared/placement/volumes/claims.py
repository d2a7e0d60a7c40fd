"""Claims that no node can use as they are, and the nodes that a bound claim's volume allows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.storage import Volume, VolumeClaim
from gpuweave.shared.placement.fleet import Mask
from gpuweave.shared.placement.rules.check import Shortfall
from gpuweave.shared.placement.volumes.in_tree import plugin_of
from gpuweave.shared.placement.volumes.index import VolumeIndex
from gpuweave.shared.placement.volumes.needs import ClaimUse
from gpuweave.shared.placement.volumes.reach import (
    EVERYWHERE,
    Reach,
    describe_reach,
    in_zones,
    migrated_reach,
    volume_reach,
    zones_of,
)
from gpuweave.shared.placement.volumes.storage import Storage


class Obstacle(NamedTuple):
    state: str
    """Follows the claim's name."""
    fix: str
    lasting: bool = False


def barred(phrase: str, where: Mask, message: str, fix: str, *, lasting: bool = False) -> Shortfall:
    """A shortfall that reads the same on every node."""
    miss = Miss(cause=Cause.VOLUME, message=message, fix=fix)
    return Shortfall(Cause.VOLUME, phrase, where, where if lasting else None, lambda *_: miss)


def obstacle_to(storage: Storage, use: ClaimUse) -> Obstacle | None:
    """None if the claim is bound to a volume that exists, or waits for its first consumer."""
    claim = storage.claims.get(use.key)
    if claim is None and use.owner is not None:
        return Obstacle("is not created yet", "wait for Kubernetes to create it for the pod")
    if claim is None:
        return Obstacle("does not exist", "create it in the pod's namespace")
    volume = claim.spec.volume_name
    if claim.status.phase == "Lost":
        return Obstacle(f"has lost its volume {volume}", "restore it, or use another claim", True)
    if claim.metadata.deletion_timestamp:
        return Obstacle("is being deleted", "create it again once it is gone")
    owner = claim.metadata.controller
    if use.owner is not None and (owner is None or owner.uid != use.owner):
        return Obstacle("was not created for this pod", "delete it, or rename the pod's volume")
    if volume and volume not in storage.volumes:
        return Obstacle(f"names the volume {volume}, which does not exist", "create the volume")
    return None if claim.bound else _not_bound(storage, claim)


def _not_bound(storage: Storage, claim: VolumeClaim) -> Obstacle | None:
    see = f"see kubectl describe pvc -n {claim.metadata.namespace} {claim.metadata.name}"
    if claim.spec.volume_name:
        return Obstacle(f"is not yet bound to its volume {claim.spec.volume_name}", see)
    if not claim.class_name:
        fix = f"name a storage class, or create a volume of {claim.quantity} with none"
        return Obstacle("is not bound, and has no storage class", fix)
    storage_class = storage.classes.get(claim.class_name)
    if storage_class is None:
        state = f"is not bound, and its class {claim.class_name} does not exist"
        return Obstacle(state, "create the class, or a volume that names it")
    if storage_class.volume_binding_mode != "WaitForFirstConsumer":
        return Obstacle(f"is not bound yet (class {claim.class_name} binds immediately)", see)
    return None


def affinity_shortfalls(index: VolumeIndex, claim: str, volume: Volume) -> Iterator[Shortfall]:
    nodes = index.topology.nodes()
    cases: list[tuple[Reach, Mask | np.bool_]] = [(volume_reach(volume), np.True_)]
    if (plugin := plugin_of(volume.spec)) and plugin.zone_label:
        migrated = index.drivers().migrated[plugin.name] > 0
        cases = [
            (volume_reach(volume), ~migrated),
            (migrated_reach(volume, plugin.zone_label), migrated),
        ]
    for reach, applies in cases:
        if reach != EVERYWHERE:
            yield _out_of_reach(claim, volume, applies & ~nodes.mask(reach), reach)


def zone_shortfalls(index: VolumeIndex, claim: str, volume: Volume) -> Iterator[Shortfall]:
    if zones := zones_of(volume):
        inside = index.fleet.by_machine(("zones", zones), lambda m: in_zones(zones, m.labels))
        yield _out_of_reach(claim, volume, ~inside, (zones,))


def _out_of_reach(claim: str, volume: Volume, where: Mask, reach: Reach) -> Shortfall:
    return barred(
        f"out of reach of claim {claim}",
        where,
        f"claim {claim} has the volume {volume.metadata.name}, which needs {describe_reach(reach)}",
        "make room on a node that the volume can reach, or use another claim",
        lasting=True,
    )

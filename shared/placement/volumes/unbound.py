"""Claims that wait for their first consumer: on each node, an existing volume or a new one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.quantity import MIB
from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.storage import NO_PROVISIONER, Volume, VolumeClaim
from gpuweave.shared.placement.fleet import Ints, Mask
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.rules.check import Shortfall
from gpuweave.shared.placement.volumes.claims import barred
from gpuweave.shared.placement.volumes.index import VolumeIndex
from gpuweave.shared.placement.volumes.needs import VolumeChoice
from gpuweave.shared.placement.volumes.reach import class_reach, describe_reach, volume_reach
from gpuweave.shared.placement.volumes.shelf import same_form


class Plan(NamedTuple):
    claim: VolumeClaim
    volumes: list[Volume]
    picks: Ints
    """For each row, a position in `volumes`, or their count where one must be provisioned."""
    shortfalls: list[Shortfall]

    def choice(self, row: int) -> VolumeChoice:
        at, metadata = self.picks[row], self.claim.metadata
        volume = self.volumes[at].metadata.name if at < len(self.volumes) else ""
        return VolumeChoice(metadata.key, metadata.uid, volume)


def plan_claims(index: VolumeIndex, claims: Iterable[VolumeClaim]) -> list[Plan]:
    """The smallest claim chooses first, and no two get the same volume."""
    picked: dict[str, list[Ints]] = {}
    plans = []
    for claim in sorted(claims, key=lambda claim: claim.size):
        plan = _settled_plan(index, claim)
        if plan is None:
            shelf, earlier = index.shelf(claim.class_name), picked.setdefault(claim.class_name, [])
            picks = shelf.smallest(claim, earlier)
            earlier.append(picks)
            plan = Plan(claim, shelf.volumes, picks, [_unmade(index, claim, picks == shelf.none)])
        plans.append(plan)
    return plans


def _settled_plan(index: VolumeIndex, claim: VolumeClaim) -> Plan | None:
    """For a claim whose node or volume is already named, in the API or by a pod in flight."""
    if claim.selected_node is not None:
        return _on_node(index, claim, claim.selected_node)
    for holder in index.choosers[claim.metadata.uid].values():
        choice = next(c for c in holder.volume_choices if c.claim_uid == claim.metadata.uid)
        if not choice.volume:
            return _on_node(index, claim, holder.node)
        if volume := index.storage.volumes.get(choice.volume):
            away = ~index.topology.nodes().mask(volume_reach(volume))
            going = _going(claim, away, f"the volume {choice.volume} for pod {holder.name}")
            return Plan(claim, [volume], np.zeros(len(away), np.int64), [going])
    for volume in index.storage.promised[claim.metadata.key].values():
        if _kept_for(volume, claim):
            away = ~index.topology.nodes().mask(volume_reach(volume))
            stuck = _unmade(index, claim, away).gap > 0
            going = _going(claim, stuck, f"the volume {volume.metadata.name}, which names it")
            return Plan(claim, [volume], away.astype(np.int64), [going])
    return None


def _kept_for(volume: Volume, claim: VolumeClaim) -> bool:
    return (
        volume.spec.claim_ref is not None
        and volume.spec.claim_ref.names(claim)
        and volume.class_name == claim.class_name
        and volume.size >= claim.size
        and same_form(volume, claim)
        and not volume.metadata.deletion_timestamp
    )


def _on_node(index: VolumeIndex, claim: VolumeClaim, name: str) -> Plan:
    away = np.ones(index.fleet.size, np.bool_)
    if node := index.fleet.nodes.get(name):
        away[node.row] = False
    shortfalls = [_going(claim, away, f"a new volume on {name}"), _unmade(index, claim, ~away)]
    return Plan(claim, [], np.zeros(len(away), np.int64), shortfalls)


def _going(claim: VolumeClaim, away: Mask, what: str) -> Shortfall:
    name = claim.metadata.name
    return barred(
        f"out of reach of claim {name}",
        away,
        f"claim {name} is being given {what}",
        "wait until it is bound, or create the claim again",
    )


def _unmade(index: VolumeIndex, claim: VolumeClaim, needed: Mask) -> Shortfall:
    """Where a new volume is `needed` and cannot be made."""
    storage_class = index.storage.classes[claim.class_name]
    name, class_name = claim.metadata.name, claim.class_name
    provisions = storage_class.provisioner != NO_PROVISIONER
    reach = class_reach(storage_class)
    allowed = index.topology.nodes().mask(reach if provisions else ())
    driver = index.storage.drivers.get(storage_class.provisioner)
    largest = index.space(class_name).largest if driver and driver.spec.storage_capacity else None
    possible = allowed if largest is None else allowed & (largest >= claim.size)

    def describe(node: NodeState, _: Machine) -> Miss:
        if largest is not None and allowed[node.row]:
            offered = int(largest[node.row])
            why = f"class {class_name} has room for {offered // MIB} MiB here"
            fix = "add storage to the driver, or ask for less"
        else:
            offered = index.shelf(class_name).largest(claim, node.row)
            why = _none_free(claim, offered)
            fix = f"add a volume of class {class_name} and {claim.quantity} for this node"
            if provisions:
                why += f", and new ones need {describe_reach(reach)}"
                fix += ", or use a class whose allowedTopologies include it"
        return Miss(
            cause=Cause.VOLUME,
            message=f"claim {name} needs {-(-claim.size // MIB)} MiB, but {why}",
            fix=fix,
            requested=claim.size,
            capacity=offered,
            unit="bytes",
        )

    # Volumes of a class come and go with their claims, but its topology is fixed.
    fixed = provisions and class_name not in index.storage.available
    lasting = needed & ~allowed if fixed else None
    phrase = f"without a volume for claim {name}"
    return Shortfall(Cause.VOLUME, phrase, needed & ~possible, lasting, describe)


def _none_free(claim: VolumeClaim, largest: int) -> str:
    volumes = f"of class {claim.class_name} here"
    if largest >= claim.size:
        return f"the volumes {volumes} go to the pod's other claims"
    if largest:
        return f"the largest free volume {volumes} has {largest // MIB} MiB"
    terms = [*claim.spec.access_modes, claim.spec.volume_mode]
    selector = ", its selector" if claim.spec.selector else ""
    return f"no free volume {volumes} suits it ({', '.join(terms)}{selector})"

"""Taints and tolerations."""

from collections.abc import Iterable

import numpy as np

from gpuweave.shared.api.node import Taint
from gpuweave.shared.api.pod import Toleration
from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.rules.check import Check, MachineCheck, Score
from gpuweave.shared.placement.rules.scoring import TAINT_WEIGHT, normalised

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_SOFT = "PreferNoSchedule"


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        t.effect in ("", taint.effect)
        and t.key in ("", taint.key)
        and (t.operator == "Exists" or t.value == taint.value)
        for t in tolerations
    )


def tolerated_nodes(fleet: Fleet, demand: Demand) -> Mask:
    return fleet.by_machine(
        ("tolerated", demand.tolerations), lambda m: not _barring(demand.tolerations, m)
    )


def pre_filter(fleet: Fleet, demand: Demand) -> Check:
    def barring(machine: Machine) -> list[Taint]:
        # A cordon brings its taint with it, and is reported as a cordon.
        taints = _barring(demand.tolerations, machine)
        return [taint for taint in taints if not (machine.cordoned and taint == CORDON)]

    def why(machine: Machine) -> str:
        taint = barring(machine)[0]
        value = f"={taint.value}" if taint.value else ""
        return f"the taint {taint.key}{value}:{taint.effect} is not tolerated"

    mask = fleet.by_machine(("taints", demand.tolerations), lambda m: not barring(m))
    return MachineCheck(mask, Cause.TAINT, "tainted", why, "tolerate the taint, or remove it")


def pre_score(fleet: Fleet, demand: Demand) -> Score | None:
    def discouraging(machine: Machine) -> int:
        taints = (taint for taint in machine.taints if taint.effect == _SOFT)
        return sum(not tolerates(demand.tolerations, taint) for taint in taints)

    counts = fleet.by_machine(("soft taints", demand.tolerations), discouraging, np.uint16)
    if not np.count_nonzero(counts):
        return None
    return lambda rows: TAINT_WEIGHT * normalised(counts.take(rows).astype(np.float64))


def _barring(tolerations: Iterable[Toleration], machine: Machine) -> list[Taint]:
    return [t for t in machine.taints if t.effect != _SOFT and not tolerates(tolerations, t)]

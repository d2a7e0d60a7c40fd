"""Taints and tolerations."""

from collections.abc import Iterable

from gpuweave.shared.api.node import Taint
from gpuweave.shared.api.pod import Toleration
from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.rules.check import Check, MachineCheck

CORDON_KEY = "node.kubernetes.io/unschedulable"


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        t.effect in ("", taint.effect)
        and t.key in ("", taint.key)
        and (t.operator == "Exists" or t.value == taint.value)
        for t in tolerations
    )


def barring_taint(tolerations: Iterable[Toleration], machine: Machine) -> Taint | None:
    for taint in machine.taints:
        if taint.effect != "PreferNoSchedule" and not tolerates(tolerations, taint):
            return taint
    return None


def pre_filter(fleet: Fleet, demand: Demand) -> Check:
    def barring(machine: Machine) -> Taint | None:
        taint = barring_taint(demand.tolerations, machine)
        # A cordon brings this taint with it, and is reported as a cordon.
        if taint and machine.cordoned and (taint.key, taint.effect) == (CORDON_KEY, "NoSchedule"):
            return None
        return taint

    def why(machine: Machine) -> str:
        taint = barring(machine)
        assert taint is not None
        value = f"={taint.value}" if taint.value else ""
        return f"the taint {taint.key}{value}:{taint.effect} is not tolerated"

    mask = fleet.by_machine(("taints", demand.tolerations), lambda m: barring(m) is None)
    return MachineCheck(mask, Cause.TAINT, "tainted", why, "tolerate the taint, or remove it")

"""The pod's node selector."""

from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.rules.check import Check, MachineCheck


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    selector = demand.node_selector
    if not selector:
        return None

    def missing(machine: Machine) -> list[str]:
        return [f"{key}={value}" for key, value in selector if machine.labels.get(key) != value]

    return MachineCheck(
        fleet.by_machine(("selector", selector), lambda machine: not missing(machine)),
        Cause.NODE_SELECTOR,
        "outside the node selector",
        lambda machine: f"the node lacks the label {', '.join(missing(machine))}",
        "label the node, or change the selector",
    )

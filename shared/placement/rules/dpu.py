"""A pod that requires a DPU goes only where dpu-selector has labelled one ready."""

from gpuweave.shared.api import names
from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.rules.check import Check, MachineCheck


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    if not demand.needs_dpu:
        return None
    return MachineCheck(
        fleet.by_machine("dpu", lambda machine: bool(machine.labels.get(names.DPU))),
        Cause.NO_DPU,
        "without a ready DPU",
        lambda _: "the node has no ready DPU",
        "check its DPU's phase, and that dpu-selector runs",
    )

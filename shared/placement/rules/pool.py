"""A pod that names a pool runs only there."""

from gpuweave.shared.api import names
from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.rules.check import Check, MachineCheck


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    if not demand.pool:
        return None
    return MachineCheck(
        fleet.by_machine(("pool", demand.pool), lambda machine: machine.pool == demand.pool),
        Cause.POOL,
        f"outside the pool {demand.pool}",
        lambda machine: f"the node is in the pool {machine.pool}",
        f"widen the GPUPool's selector, or change {names.POOL}",
    )

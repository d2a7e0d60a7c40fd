"""A node takes new holders only while it is ready, uncordoned and not closed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.rules.check import Check, Shortfall
from gpuweave.shared.placement.rules.taints import CORDON, tolerates


def pre_filter(fleet: Fleet, demand: Demand) -> Check:
    cordoned = fleet.by_machine("cordoned", lambda machine: machine.cordoned)
    barred = np.count_nonzero(cordoned) and not tolerates(demand.tolerations, CORDON)
    return _Availability(fleet, cordoned if barred else None)


class _Availability(NamedTuple):
    fleet: Fleet
    cordoned: Mask | None

    def passes(self) -> Mask:
        return self.fleet.open if self.cordoned is None else self.fleet.open & ~self.cordoned

    def shortfalls(self) -> Iterable[Shortfall]:
        ready = self.fleet.by_machine("ready", lambda machine: machine.ready)
        yield _passing(Cause.NOT_READY, "not ready", ~ready, "bring the node back")
        yield _passing(Cause.CLOSED, "closed", ready & ~self.fleet.open, "reopen it with gpu.close")
        if self.cordoned is not None:
            yield _passing(Cause.CORDONED, "cordoned", self.cordoned, "uncordon the node")


def _passing(cause: Cause, state: str, nodes: Mask, fix: str) -> Shortfall:
    miss = Miss(cause=cause, message=f"the node is {state}", fix=fix)
    return Shortfall(cause, state, nodes, None, lambda *_: miss)

"""Every rule, in the order in which it runs and is reported."""

from collections.abc import Iterator

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.rules import (
    availability,
    gpu,
    node_resources,
    node_selection,
    taints,
)
from gpuweave.shared.placement.rules.check import Check, PreFilter

PRE_FILTERS: tuple[PreFilter, ...] = (
    availability.pre_filter,
    taints.pre_filter,
    node_selection.pre_filter,
    node_resources.pre_filter,
    gpu.pre_filter,
)


def checks(fleet: Fleet, demand: Demand) -> Iterator[Check]:
    for pre_filter in PRE_FILTERS:
        check = pre_filter(fleet, demand)
        if check is not None:
            yield check

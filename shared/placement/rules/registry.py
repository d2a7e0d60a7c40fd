"""Every rule, in the order in which it runs and is reported."""

from collections.abc import Iterable, Iterator

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.rules import (
    availability,
    gpu,
    links,
    node_resources,
    node_selection,
    replicas,
    taints,
    volumes,
)
from gpuweave.shared.placement.rules.check import Check, PreFilter, PreScore

MACHINE_RULES: tuple[PreFilter, ...] = (
    availability.pre_filter,
    taints.pre_filter,
    node_selection.pre_filter,
)
"""Only a change to a node changes their verdict."""

ROOM_RULES: tuple[PreFilter, ...] = (node_resources.pre_filter, gpu.pre_filter)
"""Their verdict on a node improves only when that node changes or loses a holder."""

RELATION_RULES: tuple[PreFilter, ...] = (volumes.pre_filter,)
"""Any change anywhere may change their verdict."""

ALL_RULES = (*MACHINE_RULES, *ROOM_RULES, *RELATION_RULES)

PREFERENCES: tuple[PreScore, ...] = (links.pre_score, replicas.pre_score)


def checks(fleet: Fleet, demand: Demand, rules: Iterable[PreFilter] = ALL_RULES) -> Iterator[Check]:
    for pre_filter in rules:
        check = pre_filter(fleet, demand)
        if check is not None:
            yield check

"""Every rule, in the order in which it runs and is reported."""

from collections.abc import Iterable, Iterator

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.rules import (
    availability,
    dpu,
    draws,
    gpu,
    grants,
    host_ports,
    links,
    node_resources,
    node_selection,
    pod_affinity,
    pod_anti_affinity,
    pod_preferences,
    pool,
    replicas,
    taints,
    tokens,
    topology_spread,
    volumes,
)
from gpuweave.shared.placement.rules.check import Check, PreFilter, PreScore

MACHINE_RULES: tuple[PreFilter, ...] = (
    availability.pre_filter,
    taints.pre_filter,
    pool.pre_filter,
    dpu.pre_filter,
    node_selection.selector_pre_filter,
    node_selection.affinity_pre_filter,
)
"""Only a change to a node changes their verdict."""

ROOM_RULES: tuple[PreFilter, ...] = (
    host_ports.pre_filter,
    node_resources.pre_filter,
    gpu.pre_filter,
    grants.pre_filter,
)
"""Their verdict on a node improves only when that node changes or loses a holder."""

RELATION_RULES: tuple[PreFilter, ...] = (
    volumes.pre_filter,
    draws.pre_filter,
    tokens.pre_filter,
    topology_spread.pre_filter,
    pod_affinity.pre_filter,
    pod_anti_affinity.pre_filter,
)
"""Any change anywhere may change their verdict."""

ALL_RULES = (*MACHINE_RULES, *ROOM_RULES, *RELATION_RULES)

PREFERENCES: tuple[PreScore, ...] = (
    taints.pre_score,
    node_selection.pre_score,
    pod_preferences.pre_score,
    topology_spread.pre_score,
    links.pre_score,
    replicas.pre_score,
)


def checks(fleet: Fleet, demand: Demand, rules: Iterable[PreFilter] = ALL_RULES) -> Iterator[Check]:
    for pre_filter in rules:
        check = pre_filter(fleet, demand)
        if check is not None:
            yield check

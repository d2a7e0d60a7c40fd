"""The pod's node selector and node affinity."""

import numpy as np

from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.api.selectors import NodeSelectorTerm, Requirement, spelled
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints, Mask
from gpuweave.shared.placement.indexes.domains import NODE_NAME, domains
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.rules.check import Check, MachineCheck, Score
from gpuweave.shared.placement.rules.scoring import WEIGHT, normalised

_TERMS_NAMED = 3


def selector_pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    selector = demand.node_selector
    if not selector:
        return None

    def why(machine: Machine) -> str:
        missing = (f"{key}={value}" for key, value in selector if machine.labels.get(key) != value)
        return f"the node lacks the label {', '.join(missing)}"

    term = NodeSelectorTerm(tuple(Requirement(key, "In", (value,)) for key, value in selector))
    return MachineCheck(
        _selected(fleet, term),
        Cause.NODE_SELECTOR,
        "outside the node selector",
        why,
        "label the node, or change the selector",
    )


def affinity_pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    if demand.node_affinity is None or demand.node_affinity.required is None:
        return None
    terms = demand.node_affinity.required.node_selector_terms or ()
    mask = np.zeros(fleet.size, np.bool_)
    for term in terms:
        mask |= _selected(fleet, term)

    def why(machine: Machine) -> str:
        unmet = [text for term in terms if (text := _unmet(term, machine))]
        if not unmet:
            return "the node affinity has only empty terms, which match no node"
        more = f", or {len(unmet) - _TERMS_NAMED} more" if len(unmet) > _TERMS_NAMED else ""
        return f"the node affinity needs {', or '.join(unmet[:_TERMS_NAMED])}{more}"

    fix = "label the node, or change the affinity"
    return MachineCheck(mask, Cause.NODE_AFFINITY, "outside the node affinity", why, fix)


def pre_score(fleet: Fleet, demand: Demand) -> Score | None:
    preferred = demand.node_affinity.preferred if demand.node_affinity else ()
    if not preferred:
        return None

    def score(rows: Ints) -> Floats:
        penalties = np.zeros(len(rows))
        for term in preferred:
            penalties -= term.weight * _selected(fleet, term.preference).take(rows)
        return WEIGHT * normalised(penalties)

    return score


def _selected(fleet: Fleet, term: NodeSelectorTerm) -> Mask:
    """`term.selects`, for all nodes at once."""
    mask = np.full(fleet.size, bool(term.match_expressions or term.match_fields))
    for requirement in term.match_expressions:
        mask &= domains(fleet, requirement.key).admitted_by(requirement)
    for requirement in term.match_fields:
        mask &= domains(fleet, NODE_NAME).admitted_by(requirement)
    return mask


def _unmet(term: NodeSelectorTerm, machine: Machine) -> str:
    labels = (r for r in term.match_expressions if not r.admits(machine.labels.get(r.key)))
    fields = (r for r in term.match_fields if not r.admits(machine.name))
    return spelled((*labels, *fields))

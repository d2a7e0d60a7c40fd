"""Required pod affinity: the node must share a domain with a pod that meets all the terms."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.selectors import selects
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.indexes.domains import domains
from gpuweave.shared.placement.indexes.pods import Pods
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.relations import Term
from gpuweave.shared.placement.rules.check import Check, Shortfall


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    if demand.relations is None or not demand.relations.affinity:
        return None
    terms = tuple(term.widened() for term in demand.relations.affinity)
    pods = fleet.index(Pods)
    # A pod that only waits for its room may never come.
    partners = ~pods.reserved()
    for term in terms:
        partners &= pods.selected(term)
    per_node = pods.per_node(partners)
    topology = {term.topology_key: domains(fleet, term.topology_key) for term in terms}
    near = {key: each.around(per_node) > 0 for key, each in topology.items()}
    labelled = {key: each.labelled for key, each in topology.items()}
    # Else the first pod of a group that is drawn to itself could never start.
    is_first = not any(mask.any() for mask in near.values()) and _meets(fleet, demand, terms)
    return _Affinity(terms, labelled if is_first else near, _all(labelled))


def _meets(fleet: Fleet, demand: Demand, terms: Iterable[Term]) -> bool:
    labels = dict(demand.labels)
    namespace_labels = fleet.facts.namespace_labels.get(demand.namespace, {})
    return all(
        term.covers(demand.namespace, namespace_labels) and selects(term.selector, labels)
        for term in terms
    )


def _all(masks: dict[str, Mask]) -> Mask:
    return np.asarray(np.logical_and.reduce(list(masks.values())))


class _Affinity(NamedTuple):
    terms: tuple[Term, ...]
    allowed: dict[str, Mask]
    """By topology key."""
    labelled: Mask

    def passes(self) -> Mask:
        return _all(self.allowed)

    def shortfalls(self) -> Iterable[Shortfall]:
        phrase = "outside the pod affinity"
        yield Shortfall(Cause.POD_AFFINITY, phrase, ~self.passes(), ~self.labelled, self._describe)

    def _describe(self, node: NodeState, machine: Machine) -> Miss:
        if absent := [key for key in self.allowed if key not in machine.labels]:
            message = f"the node lacks the label {absent[0]}, which the pod affinity needs"
            fix = "label the node, or change the topologyKey"
        else:
            key = next(key for key, mask in self.allowed.items() if not mask[node.row])
            wanted = " and ".join(dict.fromkeys(term.pods for term in self.terms))
            message = f"the pod affinity finds no pod {wanted} in {key}={machine.labels[key]}"
            fix = "run such a pod there, in a namespace that the affinity covers, or relax it"
        return Miss(cause=Cause.POD_AFFINITY, message=message, fix=fix)

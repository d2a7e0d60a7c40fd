"""Preferred pod affinity and anti-affinity: the newcomer's own, and that of the pods in place."""

from collections.abc import Iterable

import numpy as np

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.indexes.domains import domains
from gpuweave.shared.placement.indexes.pods import Pods
from gpuweave.shared.placement.indexes.terms import Terms
from gpuweave.shared.placement.relations import Relations, Term
from gpuweave.shared.placement.rules.check import Score
from gpuweave.shared.placement.rules.scoring import WEIGHT, normalised

# How much a pod in place draws those that it requires: kube-scheduler's hardPodAffinityWeight.
_REQUIRED_WEIGHT = 1


class _Wishes(Terms):
    def weighted(self, relations: Relations) -> Iterable[tuple[Term, int]]:
        return (*relations.preferred, *((term, _REQUIRED_WEIGHT) for term in relations.affinity))


def pre_score(fleet: Fleet, demand: Demand) -> Score | None:
    own = demand.relations.preferred if demand.relations else ()
    wishes = fleet.index(_Wishes)
    others = wishes.selecting(demand)
    if not own and not others:
        return None

    def score(rows: Ints) -> Floats:
        pull = np.zeros(fleet.size)
        for term, weight in own:
            pods = fleet.index(Pods)
            per_node = pods.per_node(pods.selected(term))
            pull += weight * domains(fleet, term.topology_key).around(per_node)
        for found in others:
            pull += domains(fleet, found.topology_key).around(wishes.weight_per_node(found))
        return WEIGHT * normalised(-pull.take(rows))

    return score

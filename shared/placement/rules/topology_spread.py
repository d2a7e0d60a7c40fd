"""Topology spread: no domain may run more than `maxSkew` pods ahead of the emptiest."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.selectors import selects
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints, Mask
from gpuweave.shared.placement.indexes.domains import Domains, domains
from gpuweave.shared.placement.indexes.pods import Pods
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.relations import Spread
from gpuweave.shared.placement.rules import node_selection, taints
from gpuweave.shared.placement.rules.check import Check, Score, Shortfall
from gpuweave.shared.placement.rules.scoring import WEIGHT, normalised


class _Scope(NamedTuple):
    """What one constraint counts: some pods, on some nodes."""

    spread: Spread
    topology: Domains
    nodes: Mask
    pods: Mask

    def totals(self, index: Pods, pods: Mask) -> Floats:
        return self.topology.totals(index.per_node(pods) * self.nodes)


class _Skew(NamedTuple):
    spread: Spread
    counts: Floats
    """For each node, the pods in its domain."""
    fewest: int
    domains: int
    own: int
    """1 if the newcomer counts too."""

    def too_full(self) -> Mask:
        return self.counts > self.fewest + self.spread.max_skew - self.own


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    spreads = demand.relations.spread if demand.relations else ()
    if not spreads:
        return None
    index, labelled = fleet.index(Pods), _labelled(fleet, spreads)
    reserved = index.reserved()
    skews = []
    for scope in _scopes(fleet, demand, spreads, labelled):
        own = int(selects(scope.spread.term.selector, dict(demand.labels)))
        skews.append(_skew(scope, scope.totals(index, scope.pods), own))
        # The pod that room is kept for may never come, so the spread must hold without it too.
        if (scope.pods & reserved).any():
            skews.append(_skew(scope, scope.totals(index, scope.pods & ~reserved), own))
    return _Spreading(labelled, skews)


def pre_score(fleet: Fleet, demand: Demand) -> Score | None:
    spreads = demand.relations.preferred_spread if demand.relations else ()
    if not spreads:
        return None

    def score(rows: Ints) -> Floats:
        labelled = _labelled(fleet, spreads)
        judged = labelled.take(rows)
        if not judged.any():
            return np.zeros(len(rows))
        crowding = np.zeros(np.count_nonzero(judged))
        for scope in _scopes(fleet, demand, spreads, labelled):
            places = scope.topology.of_row.take(rows[judged])
            # A pod weighs more among many small domains, or a zone's count would drown a node's.
            weight = math.log(np.count_nonzero(np.bincount(places)) + 2)
            crowding += weight * scope.totals(fleet.index(Pods), scope.pods).take(places)
        penalties = np.ones(len(rows))
        penalties[judged] = normalised(crowding, sum(spread.max_skew - 1 for spread in spreads))
        return WEIGHT * penalties

    return score


def _labelled(fleet: Fleet, spreads: Iterable[Spread]) -> Mask:
    mask = fleet.present.copy()
    for spread in spreads:
        mask &= domains(fleet, spread.term.topology_key).labelled
    return mask


def _scopes(
    fleet: Fleet, demand: Demand, spreads: Iterable[Spread], labelled: Mask
) -> Iterator[_Scope]:
    index = fleet.index(Pods)
    staying = ~index.leaving()
    chosen = labelled
    for pre in (node_selection.selector_pre_filter, node_selection.affinity_pre_filter):
        if (check := pre(fleet, demand)) is not None:
            chosen = chosen & check.passes()
    for spread in spreads:
        nodes = chosen if spread.honours_affinity else labelled
        if spread.honours_taints:
            nodes = nodes & taints.tolerated_nodes(fleet, demand)
        # As in kube-scheduler, and unlike in affinity, an empty selector counts no pod.
        pods = index.selected(spread.term) & staying & bool(spread.term.selector)
        yield _Scope(spread, domains(fleet, spread.term.topology_key), nodes, pods)


def _skew(scope: _Scope, totals: Floats, own: int) -> _Skew:
    eligible = totals[scope.topology.totals(scope.nodes) > 0]
    fewest = int(eligible.min()) if len(eligible) >= max(scope.spread.min_domains, 1) else 0
    return _Skew(scope.spread, totals.take(scope.topology.of_row), fewest, len(eligible), own)


class _Spreading(NamedTuple):
    labelled: Mask
    skews: list[_Skew]

    def passes(self) -> Mask:
        mask = self.labelled
        for skew in self.skews:
            mask = mask & ~skew.too_full()
        return mask

    def shortfalls(self) -> Iterable[Shortfall]:
        cause, phrase = Cause.TOPOLOGY_SPREAD, "against the topology spread"
        yield Shortfall(cause, phrase, ~self.passes(), ~self.labelled, self._describe)

    def _describe(self, node: NodeState, machine: Machine) -> Miss:
        for skew in self.skews:
            if (key := skew.spread.term.topology_key) not in machine.labels:
                return Miss(
                    cause=Cause.TOPOLOGY_SPREAD,
                    message=f"the node lacks the label {key}, which the topology spread needs",
                    fix="label the node, or change the topologyKey",
                )
        skew = next(skew for skew in self.skews if skew.too_full()[node.row])
        spread, count = skew.spread, int(skew.counts[node.row])
        key, result = spread.term.topology_key, count + skew.own - skew.fewest
        if skew.domains < spread.min_domains:
            floor = f"only {skew.domains} of {spread.min_domains} domains (minDomains) exist"
            fix = f"add nodes with another {key}"
        else:
            floor = f"the emptiest domain has {skew.fewest}"
            fix = "make room in the emptiest domain"
        return Miss(
            cause=Cause.TOPOLOGY_SPREAD,
            message=f"the skew would be {result}, over maxSkew {spread.max_skew}: "
            f"{key}={machine.labels[key]} has {count} pod{'s' * (count != 1)} "
            f"{spread.term.pods}, and {floor}",
            fix=f"{fix}, or raise maxSkew to {result}",
            requested=skew.own,
            used=count,
            capacity=skew.fewest + spread.max_skew,
            unit="pods",
        )

import pytest

from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand, demand_of
from gpuweave.shared.placement.holder import Claim, claim_holder
from gpuweave.shared.placement.rules import pod_anti_affinity
from tests.support.rules import ALL_NODES, away, fitting, misses, near, on, pod, term, zoned

ZONE_A, ZONED, OUTSIDE_A = {"a1", "a2"}, {"a1", "a2", "b1"}, {"b1", "bare"}
RESERVED = {"reserved": True}
EVERYONE = term(labelSelector={}, namespaceSelector={})
TEAM = {"matchLabels": {"team": "ml"}}
NO_TEAM = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}

CASES = {
    "near": ([on("a1", "db")], near(term("db")), ZONE_A),
    "near-nobody": ([], near(term("db")), set()),
    "first-of-its-group": ([], near(term()), ZONED),
    "second-of-its-group": ([on("b1")], near(term()), {"b1"}),
    "a-member-in-no-domain-does-not-count": ([on("bare")], near(term()), ZONED),
    "one-pod-must-meet-all-terms": (
        [on("a1", "db"), on("a1", "cache")],
        near(term("db"), term("cache")),
        set(),
    ),
    "all-keys": ([on("a1", "db")], near(term("db"), term("db", "host")), {"a1"}),
    "kept-room-is-no-partner": ([on("a1", "db", state=RESERVED)], near(term("db")), set()),
    "away": ([on("a1")], away(term()), OUTSIDE_A),
    "away-from-no-domain": ([on("bare")], away(term()), ALL_NODES),
    "away-from-kept-room": ([on("a1", state=RESERVED)], away(term()), OUTSIDE_A),
    "away-from-a-leaver": ([on("a1", state={"leaving": "soon"})], away(term()), OUTSIDE_A),
    "no-selector": ([on("a1")], away({"topologyKey": "zone"}), ALL_NODES),
    "own-namespace-only": ([on("a1", namespace="lab")], away(term()), ALL_NODES),
    "named-namespace": ([on("a1", namespace="lab")], away(term(namespaces=["lab"])), OUTSIDE_A),
    "selected-namespace": (
        [on("a1", namespace="lab"), on("b1")],
        away(term(namespaceSelector=TEAM)),
        OUTSIDE_A,
    ),
    "own-excluding-selector-covers-all": (
        [on("a1", namespace="lab")],
        away(term(namespaceSelector=NO_TEAM)),
        OUTSIDE_A,
    ),
    "others-excluding-selector-excludes": (
        [on("a1", **away(term(namespaceSelector=NO_TEAM)))],
        {"namespace": "lab"},
        ALL_NODES,
    ),
    "repelled": ([on("a1", "db", **away(term()))], {}, OUTSIDE_A),
    "repelled-by-kept-room": ([on("a1", "db", state=RESERVED, **away(term()))], {}, OUTSIDE_A),
    "repelled-by-two-keys": (
        [on("a1", "db", **away(term())), on("bare", "db", **away(term(key="host")))],
        {},
        {"b1"},
    ),
    "a-claim-is-no-pod": (
        [claim_holder("default", "job", "a1", (), Claim(0, ""))],
        away(EVERYONE),
        ALL_NODES,
    ),
}


@pytest.mark.parametrize(("holders", "spec", "nodes"), CASES.values(), ids=CASES)
def test_verdicts(holders, spec, nodes):
    fleet = zoned(*holders)
    fleet.facts.namespace_labels["lab"] = {"team": "ml"}

    assert fitting(fleet, pod(**spec)) == nodes


def test_no_pod_repels_a_claim():
    assert fitting_nodes(zoned(on("a1", **away(EVERYONE))), Demand()).sum() == len(ALL_NODES)


def test_the_rule_is_skipped_for_a_pod_that_no_term_concerns():
    fleet = zoned(on("a1", **away(term("db"))))

    assert pod_anti_affinity.pre_filter(fleet, demand_of(pod())) is None


def test_a_change_of_a_namespaces_labels_is_seen():
    fleet = zoned(on("a1", "db", namespace="lab", **away(term(namespaceSelector=TEAM))))
    assert fitting(fleet, pod()) == ALL_NODES

    fleet.facts.namespace_labels["default"] = {"team": "ml"}

    assert fitting(fleet, pod()) == OUTSIDE_A


MESSAGES = {
    "own": (away(term("db")), "a2", "pod default/db-a1 is in zone=a, and this pod avoids"),
    "other": ({}, "b1", "pod default/shy-b1 is in host=b1, and it avoids any pod with app=web"),
    "no-partner": (near(term("cache")), "a1", "finds no pod with app=cache in zone=a"),
    "no-label": (near(term("db")), "bare", "the node lacks the label zone"),
}


@pytest.mark.parametrize(("spec", "node", "text"), MESSAGES.values(), ids=MESSAGES)
def test_a_miss_names_what_is_in_the_way(spec, node, text):
    fleet = zoned(on("a1", "db"), on("b1", "shy", **away(term(key="host"))))

    (miss,) = misses(fleet, pod(**spec))[node]

    assert text in miss.message

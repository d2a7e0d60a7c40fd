import pytest

from gpuweave.shared.api.node import Taint
from tests.support.rules import fitting, misses, on, pod, spread, zoned

ZONED = {"a1", "a2", "b1"}
IN_A = {"nodeSelector": {"zone": "a"}}
RESERVED = {"reserved": True}

CASES = {
    "empty": ([], pod(**spread()), ZONED),
    "ahead": ([on("a1")], pod(**spread()), {"b1"}),
    "level": ([on("a1"), on("b1")], pod(**spread()), ZONED),
    "larger-skew": ([on("a1")], pod(**spread(maxSkew=2)), ZONED),
    "newcomer-does-not-count": ([on("a1")], pod("db", **spread()), ZONED),
    "too-few-domains": ([on("a1"), on("b1")], pod(**spread(minDomains=3)), set()),
    "other-namespace": ([on("a1", namespace="lab")], pod(**spread()), ZONED),
    "terminating": ([on("a1", state={"leaving": "soon"})], pod(**spread()), ZONED),
    "empty-selector": ([on("a1")], pod(**spread(labelSelector={})), ZONED),
    "other-revision": (
        [on("a1", labels={"hash": "1"})],
        pod(labels={"hash": "2"}, **spread(matchLabelKeys=["hash"])),
        ZONED,
    ),
    "affinity-honoured": ([on("a1")], pod(**spread(), **IN_A), {"a1", "a2"}),
    "affinity-ignored": ([on("a1")], pod(**spread(nodeAffinityPolicy="Ignore"), **IN_A), set()),
    "kept-room-counts": ([on("a1", state=RESERVED)], pod(**spread()), {"b1"}),
    "kept-room-excuses-no-skew": ([on("a1"), on("b1", state=RESERVED)], pod(**spread()), {"b1"}),
}


@pytest.mark.parametrize(("holders", "newcomer", "nodes"), CASES.values(), ids=CASES)
def test_verdicts(holders, newcomer, nodes):
    assert fitting(zoned(*holders), newcomer) == nodes


@pytest.mark.parametrize(("policy", "nodes"), [("Ignore", set()), ("Honor", {"a1", "a2"})])
def test_a_tainted_domain_counts_unless_taints_are_honoured(policy, nodes):
    fleet = zoned(on("a1"), b1={"taints": (Taint("busy", "NoSchedule"),)})

    assert fitting(fleet, pod(**spread(nodeTaintsPolicy=policy))) == nodes


def test_the_miss_gives_the_skew():
    (miss,) = misses(zoned(on("a1"), on("a2"), on("b1")), pod(**spread()))["a1"]

    assert miss.message == (
        "the skew would be 2, over maxSkew 1: zone=a has 2 pods with app=web, "
        "and the emptiest domain has 1"
    )
    assert miss.fix.endswith("raise maxSkew to 2")
    assert (miss.requested, miss.used, miss.capacity) == (1, 2, 2)

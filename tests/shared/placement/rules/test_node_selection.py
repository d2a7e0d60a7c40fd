import pytest

from tests.support.builders import fleet_of, machine
from tests.support.rules import REQUIRED, fitting, misses, pod

LABELS = {"old": {"gen": "2"}, "new": {"gen": "10"}, "odd": {"gen": "x"}, "bare": {}}


def gen(operator, *values):
    return {"matchExpressions": [{"key": "gen", "operator": operator, "values": values}]}


def named(operator, name):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]}


def needing(*terms, **spec):
    return pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}, **spec)


@pytest.fixture
def fleet():
    return fleet_of(*(machine(name, labels=labels) for name, labels in LABELS.items()))


CASES = {
    "in": (needing(gen("In", "2", "x", "unused")), {"old", "odd"}),
    "not-in": (needing(gen("NotIn", "2")), {"new", "odd", "bare"}),
    "exists": (needing(gen("Exists")), {"old", "new", "odd"}),
    "does-not-exist": (needing(gen("DoesNotExist")), {"bare"}),
    "greater-as-a-number": (needing(gen("Gt", "2")), {"new"}),
    "less": (needing(gen("Lt", "10")), {"old"}),
    "bound-is-no-number": (needing(gen("Lt", "ten")), set()),
    "bound-past-64-bits": (needing(gen("Lt", "9" * 19)), set()),
    "any-term": (needing(gen("In", "2"), named("In", "bare")), {"old", "bare"}),
    "all-of-a-term": (needing(gen("Exists") | named("NotIn", "old")), {"new", "odd"}),
    "empty-term": (needing({}), set()),
    "selector-as-well": (needing(gen("Exists"), nodeSelector={"gen": "x"}), {"odd"}),
    "empty-value-is-not-absence": (pod(nodeSelector={"gen": ""}), set()),
}


@pytest.mark.parametrize(("newcomer", "nodes"), CASES.values(), ids=CASES)
def test_verdicts(fleet, newcomer, nodes):
    assert fitting(fleet, newcomer) == nodes


def test_a_change_of_labels_is_seen(fleet):
    assert fitting(fleet, needing(gen("In", "2"))) == {"old"}

    fleet.set_machine("old", None)
    fleet.set_machine("bare", machine("bare", labels={"gen": "2"}))

    assert fitting(fleet, needing(gen("In", "2"))) == {"bare"}


def test_the_miss_names_what_is_unmet(fleet):
    (miss,) = misses(fleet, needing(gen("Gt", "5"), gen("In", "a", "b")))["old"]

    assert miss.message == "the node affinity needs gen>5, or gen in (a,b)"

import pytest

from gpuweave.shared.api.node import Taint
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.rules.registry import PREFERENCES
from tests.support.builders import holder
from tests.support.rules import PREFERRED, chosen, near, on, pod, spread, term, zoned

SHARE = GpuRequest(vram_mib=1024)
SOFT = {"taints": (Taint("spot", "PreferNoSchedule"),)}


def packed_on_a1(*holders, **machine_fields):
    return zoned(holder("a1", vram=8192), *holders, **machine_fields)


def liking(**weights):
    terms = [
        {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": "host", "operator": "In", "values": [n]}]},
        }
        for n, weight in weights.items()
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


def wishing(kind, wish):
    return {"affinity": {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": wish}]}}}


CASES = {
    "packing-alone": ([], {}, {"a1"}),
    "node-affinity": ([], liking(b1=1), {"b1"}),
    "heavier-node-affinity": ([], liking(b1=10, a2=30), {"a2"}),
    "node-affinity-that-none-meets": ([], liking(absent=1), {"a1"}),
    "drawn-to": ([on("b1", "db")], wishing("podAffinity", term("db")), {"b1"}),
    "avoiding": ([on("a2", "db")], wishing("podAntiAffinity", term("db")), {"b1", "bare"}),
    "wished-for": ([on("b1", "db", **wishing("podAffinity", term()))], {}, {"b1"}),
    "required-by": ([on("b1", "db", **near(term()))], {}, {"b1"}),
    "avoided": ([on("a2", "db", **wishing("podAntiAffinity", term()))], {}, {"b1", "bare"}),
    "spread": ([on("a2")], spread(whenUnsatisfiable="ScheduleAnyway"), {"b1"}),
    "spread-within-its-skew": (
        [on("a2")],
        spread(whenUnsatisfiable="ScheduleAnyway", maxSkew=100),
        {"a1"},
    ),
    "spread-by-an-unknown-key": ([], spread("rack", whenUnsatisfiable="ScheduleAnyway"), {"a1"}),
}


@pytest.mark.parametrize(("holders", "spec", "nodes"), CASES.values(), ids=CASES)
def test_a_stated_preference_outranks_packing(holders, spec, nodes):
    assert chosen(packed_on_a1(*holders), pod(gpu=SHARE, **spec)) in nodes


def test_a_soft_taint_outranks_node_affinity_unless_it_is_tolerated():
    fleet, spec = packed_on_a1(b1=SOFT), {"gpu": SHARE, **liking(b1=100)}

    assert chosen(fleet, pod(**spec)) == "a1"
    assert chosen(fleet, pod(**spec, tolerations=[{"key": "spot"}])) == "b1"


def test_a_pod_without_preferences_needs_no_score():
    fleet, demand = zoned(on("a1", **near(term("db")))), demand_of(pod(gpu=SHARE))

    assert not any(pre_score(fleet, demand) for pre_score in PREFERENCES)

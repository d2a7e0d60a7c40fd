import random

import pytest

from gpuweave.shared.api.node import Taint
from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.machine import CardKind
from tests.support.builders import A100, GIB, T4, fleet_of, holder, machine

HALF = GpuRequest(share_milli=500)


@pytest.mark.parametrize(
    ("items", "demand", "cause", "never"),
    [
        ([machine(ready=False)], Demand(), Cause.NOT_READY, False),
        ([machine(taints=(Taint("a", "NoExecute"),))], Demand(), Cause.TAINT, True),
        ([machine()], Demand(node_selector=(("a", "b"),)), Cause.NODE_SELECTOR, True),
        (
            [machine(pods=1), holder(resources={"pods": 1})],
            Demand((("pods", 1),)),
            Cause.POD_COUNT,
            False,
        ),
        ([machine()], Demand((("memory", 1 << 50),)), Cause.MEMORY, True),
        ([machine()], Demand((("a.io/b", 1),)), Cause.OTHER_RESOURCE, True),
        ([machine(cards=0)], Demand(gpu=HALF), Cause.NO_CARDS, True),
        ([machine(cards=[{"healthy": False}])], Demand(gpu=HALF), Cause.NO_CARDS, True),
        ([machine(), holder(grant_unreadable=True)], Demand(gpu=HALF), Cause.OTHER_OWNER, True),
        ([machine(cards=[T4, A100])], Demand(gpu=GpuRequest(2, 10)), Cause.GPU_COUNT, True),
        ([machine()], Demand(gpu=GpuRequest(vram_mib=17 * GIB)), Cause.GPU_MEMORY, True),
        ([machine(), holder(vram=1, compute=501)], Demand(gpu=HALF), Cause.GPU_COMPUTE, False),
    ],
    ids=lambda value: value.value if isinstance(value, Cause) else "",
)
def test_each_cause_is_named(items, demand, cause, never):
    explanation = Explanation(fleet_of(*items), demand)

    assert [miss.cause for miss in explanation.verdicts()[0].misses] == [cause]
    assert explanation.never_fits == never


def test_the_nearest_miss_is_a_node_that_time_could_cure():
    fleet = fleet_of(
        machine("too-small"),
        machine("fuller", kind=A100),
        machine("nearer", kind=A100),
        holder("fuller", vram=80 * GIB),
        holder("nearer", vram=75 * GIB),
    )

    assert Explanation(fleet, Demand(gpu=GpuRequest(vram_mib=17 * GIB))).summary() == (
        "0/3 nodes fit: 3 short of GPU memory. Nearest is nearer: GPU memory: "
        "requested 17408 MiB, used 76800 of 81920 MiB on card 0."
    )


@pytest.mark.parametrize("seed", range(40))
def test_a_node_has_a_miss_exactly_when_it_does_not_fit(seed):
    draw = random.Random(seed)
    kinds = [T4, A100, CardKind("Acme", 24 * GIB)]
    items = []
    for name in map(str, range(12)):
        cards = [
            {"kind": draw.choice(kinds), "healthy": draw.random() < 0.9}
            for _ in range(draw.randint(0, 5))
        ]
        items.append(machine(name, cards, cpu=draw.randint(1, 4), cordoned=draw.random() < 0.1))
        items += [
            holder(name, draw.randint(0, 4), draw.randint(1, 16 * GIB), draw.randint(0, 900))
            for _ in range(draw.randint(0, 4))
        ]
    fleet = fleet_of(*items)
    for _ in range(20):
        amount = draw.choice([{"share_milli": 400}, {"vram_mib": 20 * GIB}, {"gflops": 70_000}])
        models = draw.choice([(), ("T4",), ("A100", "Acme")])
        demand = Demand((("cpu", 2000),), GpuRequest(draw.randint(1, 3), models=models, **amount))

        fits = fitting_nodes(fleet, demand)

        for verdict in Explanation(fleet, demand).verdicts():
            assert fits[fleet.nodes[verdict.node].row] == (not verdict.misses)
            assert all(m.requested + (m.used or 0) > m.capacity for m in verdict.misses if m.unit)

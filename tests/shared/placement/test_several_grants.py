import itertools
import random
from collections import Counter

import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.request import CardFilter, GpuRequest
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.pool_policies import PoolPolicies
from tests.support.builders import A100, GIB, T4, fleet_of, holder, machine


@pytest.mark.parametrize("seed", range(80))
def test_grants_are_placed_exactly_when_some_assignment_fits(seed):
    draw = random.Random(seed)
    free = [draw.choice([4, 8, 12, 16]) for _ in range(3)]
    taken = [holder(card=at, vram=(16 - gib) * GIB) for at, gib in enumerate(free)]
    fleet = fleet_of(machine(cards=3), *taken)
    asks = [
        (draw.choice([1, 1, 2]), draw.choice([2, 4, 6, 8, 10])) for _ in range(draw.randint(2, 4))
    ]
    first, *more = (
        GpuRequest(count, vram_mib=gib * GIB, containers=(str(n),))
        for n, (count, gib) in enumerate(asks)
    )
    demand = Demand(gpu=first, more_gpus=tuple(more))

    def fits(assignment):
        used = Counter()
        for cards, (_, gib) in zip(assignment, asks, strict=True):
            used.update(dict.fromkeys(cards, gib))
        return all(used[at] <= free[at] for at in used)

    placement = place(fleet, demand, PoolPolicies())

    options = (itertools.combinations(range(3), count) for count, _ in asks)
    assert bool(placement) == any(map(fits, itertools.product(*options)))
    assert Explanation(fleet, demand).fitting == bool(placement)
    if placement:
        chosen = [
            {int(s.uuid[-1]) for s in placement.slices if s.containers == (str(n),)}
            for n in range(len(asks))
        ]
        assert fits(chosen)
        assert list(map(len, chosen)) == [count for count, _ in asks]


@pytest.mark.parametrize(
    ("only", "card"),
    [
        (CardFilter(uuids=("GPU-n1-2",)), "GPU-n1-2"),
        (CardFilter(indices=(1,)), "GPU-n1-1"),
        (CardFilter(model_parts=("a10",), not_uuids=("GPU-n1-1",)), "GPU-n1-2"),
        (CardFilter(not_model_parts=("A100",)), "GPU-n1-0"),
        (CardFilter(exact_models=("A100",)), None),
        (CardFilter(uuids=("GPU-n1-1",), not_uuids=("GPU-n1-1",)), None),
    ],
)
def test_card_filters(only, card):
    fleet = fleet_of(machine(cards=[T4, A100, A100]))
    demand = Demand(gpu=GpuRequest(vram_milli=500, only=only))

    placement = place(fleet, demand, PoolPolicies())

    assert (placement and placement.slices[0].uuid) == card
    assert Explanation(fleet, demand).never_fits == (card is None)


@pytest.mark.parametrize(
    ("key", "leaving", "binds"),
    [(names.SLOT, None, False), (names.SLOT, "1", True), (names.PORT, "1", False)],
)
def test_one_live_pod_binds_for_each_slot_and_port(key, leaving, binds):
    tokens = ((key, "7"),)
    fleet = fleet_of(machine(), machine("n2"), holder(tokens=tokens, leaving=leaving))

    assert bool(place(fleet, Demand(tokens=tokens), PoolPolicies())) == binds


def test_grants_that_share_a_container_get_different_cards():
    first = GpuRequest(vram_mib=GIB, containers=("main", "init"))
    demand = Demand(gpu=first, more_gpus=(GpuRequest(vram_mib=GIB, containers=("init",)),))

    placement = place(fleet_of(machine(cards=2)), demand, PoolPolicies())

    assert len({part.uuid for part in placement.slices}) == 2
    assert place(fleet_of(machine()), demand, PoolPolicies()) is None

import itertools
import random

import pytest

from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.rules.replicas import ENOUGH_CARDS
from tests.support.builders import GIB, fleet_of, holder, machine


def whole(count):
    return Demand(gpu=GpuRequest(count, share_milli=1000))


def indices(placement):
    return [int(part.uuid.rpartition("-")[2]) for part in placement.slices]


def test_a_linked_pair_on_an_idle_node_beats_two_loose_cards_on_a_busy_one():
    pairs = [{"link": index // 2} for index in range(4)]
    busy = [holder("busy", card, 16 * GIB) for card in (0, 3)]
    fleet = fleet_of(machine("busy", pairs), machine("idle", pairs), *busy)

    placement = place(fleet, whole(2), PoolPolicies())

    assert (placement.node, indices(placement)) == ("idle", [0, 1])


@pytest.mark.parametrize("seed", range(60))
def test_no_other_set_spans_fewer_islands_or_then_fewer_numa_nodes(seed):
    draw = random.Random(seed)
    size = draw.choice([None, 2, 4, 8])
    cards = [{"link": size and index // size, "numa": index // 4} for index in range(8)]
    taken = draw.sample(range(8), draw.randint(0, 3))
    fleet = fleet_of(machine(cards=cards), *(holder(card=card, vram=1) for card in taken))
    count = draw.randint(2, 5)

    def span(chosen):
        islands = {cards[i]["link"] if size else i for i in chosen}
        return len(islands), len({cards[i]["numa"] for i in chosen})

    chosen = indices(place(fleet, whole(count), PoolPolicies()))

    assert span(chosen) == min(map(span, itertools.combinations(set(range(8)) - set(taken), count)))


@pytest.mark.parametrize(
    ("service", "replicas", "cards"),
    [("", 4, 1), ("chat", 4, 4), ("chat", 20, ENOUGH_CARDS)],
    ids=["strangers-pack", "replicas-keep-apart", "many-replicas-leave-cards-whole"],
)
def test_replicas_prefer_different_cards(service, replicas, cards):
    fleet, policy = fleet_of(*(machine(f"n{i}", 2) for i in range(10))), PoolPolicies()
    demand = Demand(gpu=GpuRequest(share_milli=100), service=service)

    for number in range(replicas):
        policy.observe(demand)
        placement = place(fleet, demand, policy)
        fleet.add(Holder(str(number), placement.node, slices=placement.slices, service=service))

    assert len({h.slices[0].uuid for h in fleet.holders.values()}) == cards


def test_a_node_whose_pods_ask_for_absurd_amounts_is_only_full():
    greedy = [holder(resources={"memory": 1 << 62}) for _ in range(4)]

    assert place(fleet_of(machine(), *greedy), Demand((("memory", 1),)), PoolPolicies()) is None

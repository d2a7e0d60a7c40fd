"""What holds for every policy, against a model that shares none of the fleet's arrays."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.decide import fitting_nodes, place
from gpuweave.shared.placement.demand import Demand, resource_needs
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import Card, CardKind, Machine
from gpuweave.shared.placement.needs import need_on
from gpuweave.shared.placement.packing import pack
from gpuweave.shared.placement.packing.policies import POLICIES
from gpuweave.shared.placement.simulation import Simulation

pytestmark = pytest.mark.filterwarnings("error")

KINDS = (
    CardKind("A100", 81920, 312_000),
    CardKind("A100", 40960, 312_000),
    CardKind("L4", 23034, 121_000),
    CardKind("Unknown", 1500),
)


def any_machine(random, name):
    kinds = random.sample(KINDS, random.choice((1, 1, 3)))
    cards = tuple(
        Card(f"{name}-{index}", index, random.choice(kinds), healthy=random.random() > 0.1)
        for index in range(random.choice((0, 1, 2, 4, 9)))
    )
    allocatable = {"cpu": random.choice((0, 8000, 64000)), "memory": 1 << 36, "pods": 12}
    return Machine(name=name, allocatable=allocatable, cards=cards)


def any_demand(random):
    amounts = random.choice(
        (
            {"share_milli": random.choice((1, 250, 1000, random.randint(1, 1000)))},
            {"vram_mib": random.choice((1, 1500, 1 << 24, random.randint(1, 50_000)))},
            {"gflops": random.randint(1, 330_000), "vram_mib": random.choice((0, 4096))},
        )
    )
    models = random.choice(((), (), (), ("L4",), ("H100",)))
    request = GpuRequest(count=random.choice((1, 1, 1, 2, 4)), models=models, **amounts)
    host = {"cpu": random.randint(0, 6000), "memory": random.randint(0, 1 << 33), "pods": 1}
    resources = resource_needs(host) if random.random() > 0.2 else ()
    return Demand(resources=resources, gpu=request if random.random() > 0.15 else None)


def events(simulation, seed):
    """Yields each arriving demand. Between them, nodes and holders come and go."""
    random, fleet = Random(seed), simulation.fleet
    for step in range(250):
        name, roll = f"n{random.randrange(14)}", random.random()
        if roll < 0.15:
            fleet.set_machine(name, any_machine(random, name))
        elif roll < 0.19:
            for holder in list(fleet.holders.values()):
                if holder.node == name:
                    simulation.leave(holder.id)
            fleet.set_machine(name, None)
        elif roll < 0.22:
            overfill = (Slice(uuid=f"{name}-0", vram_mib=30_000, compute_milli=1200),)
            fleet.add(Holder(id=f"foreign-{step}", node=name, slices=overfill))
        elif roll < 0.4 and fleet.holders:
            simulation.leave(random.choice(list(fleet.holders)))
        else:
            yield str(step), any_demand(random)


def cards_that_fit(machine, holders, demand):
    """None if the node cannot take the demand."""
    for name, amount in demand.resources:
        if amount + sum(h.resources.get(name, 0) for h in holders) > machine.allocatable[name]:
            return None
    if demand.gpu is None:
        return {}
    fitting = {}
    for card in machine.cards:
        held = [part for holder in holders for part in holder.slices if part.uuid == card.uuid]
        need = need_on(demand.gpu, card.kind)
        if (
            need
            and card.healthy
            and need.vram_mib + sum(part.vram_mib for part in held) <= card.kind.vram_mib
            and need.compute_milli + sum(part.compute_milli for part in held) <= 1000
        ):
            fitting[card.uuid] = card.kind.model
    most = max(Counter(fitting.values()).values(), default=0)
    return fitting if most >= demand.gpu.count else None


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(6))
def test_whatever_fits_is_placed_and_nothing_is_overfilled(policy, seed):
    simulation = Simulation([], POLICIES[policy]())
    outcomes = set()
    for pod_id, demand in events(simulation, seed):
        options = {
            machine.name: cards_that_fit(machine, list(node.holders.values()), demand)
            for node, machine in simulation.fleet.machines()
        }
        placement = simulation.arrive(pod_id, demand)
        outcomes.add(placement is None)
        if placement is None:
            assert all(cards is None for cards in options.values())
            continue
        cards, taken = options[placement.node], {part.uuid for part in placement.slices}
        assert cards is not None
        assert len(taken) == (demand.gpu.count if demand.gpu else 0)
        assert len({cards[uuid] for uuid in taken}) <= 1
    assert outcomes == {True, False}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(2))
def test_costs_match_a_fresh_policy_on_any_subset_of_rows(policy, seed, monkeypatch):
    monkeypatch.setattr(pack, "RELEARN_AFTER", 0)
    running = POLICIES[policy]()
    simulation = Simulation([], running)
    fleet, seen = simulation.fleet, []
    for pod_id, demand in events(simulation, seed):
        rows = np.flatnonzero(fitting_nodes(fleet, demand))
        if len(rows):
            fresh = POLICIES[policy]()
            for earlier in seen:
                fresh.observe(earlier)
            costs = fresh.costs(fleet, demand, rows)
            assert np.all(np.abs(costs) < 100)
            assert running.costs(fleet, demand, rows[::2]) == pytest.approx(costs[::2])
            assert running.costs(fleet, demand, rows) == pytest.approx(costs)
            assert place(fleet, demand, running) == place(fleet, demand, fresh)
        simulation.arrive(pod_id, demand)
        seen.append(demand)


def two_card_nodes(*names):
    return [
        Machine(n, {}, tuple(Card(f"{n}-{index}", index, KINDS[2]) for index in range(2)))
        for n in names
    ]


@pytest.mark.parametrize(
    ("policy", "cards"),
    [
        ("best-fit", ["a-0", "a-1", "a-1", "a-0"]),
        ("spread", ["a-0", "b-0", "a-1", "b-1"]),
    ],
)
def test_where_the_simple_policies_place(policy, cards):
    simulation = Simulation(two_card_nodes("a", "b"), POLICIES[policy]())
    placements = [
        simulation.arrive(str(share), Demand(gpu=GpuRequest(share_milli=share)))
        for share in (500, 700, 250, 400)
    ]
    assert [placement.slices[0].uuid for placement in placements] == cards


@pytest.mark.parametrize("policy", POLICIES)
def test_shares_that_add_up_to_a_card_fit_it(policy):
    (machine,) = two_card_nodes("a")
    simulation = Simulation([replace(machine, cards=machine.cards[:1])], POLICIES[policy]())
    for share in (333, 1, 470, 196):
        assert simulation.arrive(str(share), Demand(gpu=GpuRequest(share_milli=share)))
    assert simulation.granted_percent() == 100

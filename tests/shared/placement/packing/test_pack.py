import numpy as np
import pytest

from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.demand import Demand, resource_needs
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import Card, CardKind, Machine
from gpuweave.shared.placement.packing.card_harm import OFFERS, expected_waste
from gpuweave.shared.placement.packing.mix import WINDOW
from gpuweave.shared.placement.packing.pack import Pack
from gpuweave.shared.placement.packing.scarcity import supply_of
from gpuweave.shared.placement.simulation import Simulation

A100 = CardKind("A100", 80_000, 312_000)
T4 = CardKind("T4", 16_000, 65_000)


def node(name, cards, kind=A100, cores=64):
    cards = tuple(Card(f"{name}-{index}", index, kind) for index in range(cards))
    return Machine(name, {"cpu": cores * 1000}, cards)


def pod(share=0, cores=0, **request):
    gpu = GpuRequest(share_milli=share, **request) if share or request else None
    return Demand(resources=resource_needs({"cpu": cores * 1000}), gpu=gpu)


def fleet_of(*machines, used=None):
    """`used` has the thousandths taken of some A100s: of memory and compute, or of both alike."""
    fleet = Fleet()
    for machine in machines:
        fleet.set_machine(machine.name, machine)
    for uuid, taken in (used or {}).items():
        vram, compute = taken if isinstance(taken, tuple) else (taken, taken)
        part = Slice(uuid=uuid, vram_mib=vram * 80, compute_milli=compute)
        fleet.add(Holder(id=uuid, node=uuid.split("-")[0], slices=(part,)))
    return fleet


def choice(fleet, demand, mix=(), policy=None):
    policy = policy or Pack()
    for seen in (*mix, demand):
        policy.observe(seen)
    placement = place(fleet, demand, policy)
    return placement.slices[0].uuid if placement.slices else placement.node


@pytest.mark.parametrize("seen", [False, True], ids=["after a restart", "holder seen"])
def test_a_first_small_pod_joins_a_half_used_card(seen):
    fleet = fleet_of(node("a", 2), node("b", 2), used={"b-1": 500})
    small = [*map(pod, range(10, 501, 10)), pod(vram_mib=1), pod(vram_mib=8192), pod(gflops=50_000)]
    assert [d for d in small if choice(fleet, d, [pod(500)] * seen) != "b-1"] == []


@pytest.mark.parametrize("request_", [pod(250, 2), pod(300), pod(vram_mib=20_000), pod(1000, 4)])
def test_equal_pods_fill_one_node_before_the_next(request_):
    simulation = Simulation([node(name, 4) for name in "abcdef"], Pack())
    first = simulation.arrive("0", request_).slices[0]
    per_node = 4 * (80_000 // first.vram_mib)
    for number in range(1, 3 * per_node):
        simulation.arrive(str(number), request_)
    holders = sorted(len(state.holders) for state in simulation.fleet.nodes.values())
    assert holders == [0, 0, 0, per_node, per_node, per_node]


def test_it_leaves_a_gap_that_the_mix_fills_and_follows_the_mix():
    fleet = fleet_of(node("a", 2), used={"a-0": 550, "a-1": 450})
    policy = Pack()
    assert choice(fleet, pod(100), [pod(450)] * WINDOW, policy) == "a-1"
    assert choice(fleet, pod(100), [pod(550)] * WINDOW, policy) == "a-0"


@pytest.mark.parametrize(
    ("needy", "left_alone"),
    [(pod(500, models=("T4",)), "t"), (pod(vram_mib=40_000), "a")],
    ids=["by model", "by size"],
)
def test_a_kind_is_kept_for_the_pods_that_need_it(needy, left_alone):
    fleet = fleet_of(node("a", 4), node("t", 4, T4))
    assert not choice(fleet, pod(500), [needy, pod(500)] * 50).startswith(left_alone)


def test_a_whole_node_is_kept_for_multi_card_pods():
    fleet = fleet_of(node("a", 8), node("b", 2))
    assert choice(fleet, pod(1000), [pod(1000, count=8), pod(1000)] * 20) == "b-0"


def test_a_cpu_heavy_pod_goes_where_it_strands_no_card():
    fleet = fleet_of(node("a", 4, cores=32), node("b", 4, cores=96))
    assert choice(fleet, pod(1000, 24), [pod(1000, 8)] * 50) == "b-0"


@pytest.mark.parametrize("mix", [[], [pod(1000, 8)] * 50], ids=["cold", "warm"])
def test_a_pod_without_cards_prefers_a_node_without_cards(mix):
    assert choice(fleet_of(node("a", 4), node("b", 0)), pod(cores=16), mix) == "b"


def test_memory_alone_goes_beside_compute():
    fleet = fleet_of(node("a", 2), used={"a-0": 500, "a-1": (100, 900)})
    assert choice(fleet, pod(vram_mib=32_000), [pod(500), pod(vram_mib=32_000)] * 20) == "a-1"


def test_the_waste_table_follows_its_recurrence():
    sizes = {30: 0.02, 170: 0.08, 470: 0.5, 1000: 0.4}
    odds = np.zeros((1, 1001))
    odds[0, list(sizes)] = list(sizes.values())
    waste = []
    for free in range(1001):
        fitting = {size: chance for size, chance in sizes.items() if size <= free}
        fits = sum(fitting.values())
        after = sum(chance / fits * waste[free - size] for size, chance in fitting.items())
        chance = min(1, OFFERS * fits)
        waste.append((1 - chance) * free / 1000 + chance * after)
    assert expected_waste(odds)[0] == pytest.approx(waste)


def test_turnover_counts_departures_but_not_replaced_holders():
    fleet = fleet_of(node("a", 1), used={"a-0": 500})
    holder = fleet.holders["a-0"]
    for _ in range(1000):
        fleet.add(holder)
    assert supply_of(fleet).turnover == 0
    for _ in range(1000):
        fleet.remove(holder.id)
        fleet.add(holder)
    assert supply_of(fleet).turnover == pytest.approx(1, abs=0.05)

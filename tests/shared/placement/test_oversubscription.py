import pytest
from msgspec.structs import replace

from gpuweave.shared.api.pool import Oversubscription
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import Demand, demand_of
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.packing.policies import POLICIES
from gpuweave.shared.placement.plan import Member, holder_for
from gpuweave.shared.placement.preemption.options import Eviction
from gpuweave.shared.placement.preemption.search import VictimSearch
from tests.support.builders import GIB, T4, fleet_of, machine, stored_pod

DOUBLED = replace(T4, oversubscription=Oversubscription(200, 150))
WHOLE, HALF = GpuRequest(share_milli=1000), GpuRequest(share_milli=500)
ALL_MEMORY = GpuRequest(vram_mib=16 * GIB)


def submit(fleet, requests, policy="pack"):
    """Says of each whether it was placed."""
    policy, placed = POLICIES[policy](), []
    for request in requests:
        pod = stored_pod(f"p{len(fleet.holders)}", request)
        policy.observe(demand_of(pod))
        if holder := holder_for(fleet, Member(pod, demand_of(pod)), policy):
            fleet.add(holder)
        placed.append(bool(holder))
    return placed


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("requests", "placed"),
    [
        ([ALL_MEMORY] * 3, [True, True, False]),
        ([HALF] * 4, [True, True, True, False]),
        ([WHOLE, GpuRequest(vram_mib=1)], [True, False]),
        ([GpuRequest(vram_mib=1), WHOLE], [True, False]),
        ([GpuRequest(vram_mib=17 * GIB), GpuRequest(gflops=66_000, vram_mib=1)], [False, False]),
    ],
    ids=["memory", "compute", "whole-first", "whole-second", "none-larger-than-the-card"],
)
def test_the_ratios_bound_placement_and_a_whole_card_stays_exclusive(requests, placed, policy):
    assert submit(fleet_of(machine(kind=DOUBLED)), requests, policy) == placed


def test_a_whole_card_is_granted_at_its_real_size_and_preempting_it_frees_all_its_room():
    fleet = fleet_of(machine(kind=DOUBLED))
    submit(fleet, [WHOLE])

    (victim,) = VictimSearch(fleet, Eviction(fleet, 1)).take(Demand(gpu=WHOLE))

    assert (victim.slices[0].vram_mib, victim.slices[0].compute_milli) == (16 * GIB, 1000)


def test_a_request_larger_than_the_card_is_told_the_cards_real_size():
    demand = Demand(gpu=GpuRequest(vram_mib=17 * GIB))

    summary = Explanation(fleet_of(machine(kind=DOUBLED)), demand).summary()

    assert "requested 17408 MiB, used 0 of 16384 MiB on card 0. It can never fit" in summary

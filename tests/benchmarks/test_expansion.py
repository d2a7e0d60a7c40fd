import pytest

from benchmarks.expansion import OFFERS, burst, optimum, planned, really_bought, whole_cards
from benchmarks.mixes import MIXES
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import Demand


def test_the_solver_finds_what_first_fit_misses():
    pods = [Demand(gpu=GpuRequest(share_milli=share)) for share in (500, 400, 300, 300, 300, 200)]

    assert optimum(pods, OFFERS[:1]) == 2 * OFFERS[0].cost_per_hour
    assert whole_cards(pods) == 6 * OFFERS[0].cost_per_hour


@pytest.mark.parametrize("mix", MIXES)
def test_plans_are_within_five_percent_of_the_optimum(mix):
    for seed in range(3):
        members = burst(mix, 9, seed)
        least = optimum([member.demand for member in members])

        assert least - 1e-6 <= planned(members) <= 1.05 * least


def test_what_is_really_bought_costs_less_than_whole_cards():
    members = burst("memory", 30, 0)

    assert really_bought(members, 0) < 0.8 * whole_cards([member.demand for member in members])

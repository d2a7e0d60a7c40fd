"""A short fault run, with the worst pair in it, and the parts that judge and plan one."""

from collections import Counter

import pytest

from benchmarks.churn.clients import CARDS, PORTS, Moment, Tenure
from benchmarks.faults.leased import broken_leases
from benchmarks.faults.plan import WEIGHTS, plan
from benchmarks.faults.run import Trial, run

SHORT = [
    "lose_replies",
    "stall_watches",
    "wipe_store_with_leader_frozen_before_bind",
    "throttle",
    "deliver_late",
    "stop_leader",
    "expire_watches",
    "roll_store_back",
    "slow_replies",
    "cut_watches",
]


@pytest.mark.timeout(480)
async def test_a_short_run_breaks_no_promise(tmp_path):
    trial = Trial(seed=1, faults=len(SHORT), binds=800, only=SHORT, lease_seconds=10)

    outcome = await run(trial, tmp_path, print)

    assert outcome.problems == []
    assert outcome.counts["binds"] >= trial.binds
    for met in (
        "unclean takeovers of the allocator",
        "slices that filled a shared card",
        "gangs bound whole",
        "binds with a port",
        "binds with a slot",
        "claims",
        "calls spoilt",
        "Bindings held back",
        "bus leases from pod-counter",
        "bus leases from port-allocator",
        "pods that rightly waited once settled",
    ):
        assert outcome.counts[met] > 0


def test_a_seed_fixes_the_faults_and_brings_every_kind():
    rounds = plan(7, 500, [])

    assert rounds == plan(7, 500, []) != plan(8, 500, [])
    assert {len(faults) for faults in rounds} == {1, 2}
    kinds = Counter(fault for faults in rounds for fault in faults)
    assert (kinds.total(), kinds.keys()) == (500, WEIGHTS.keys())


def tenure(offer, since, until, lost_at=None):
    return Tenure(
        offer, f"from-{since}", "a", {"n": 1}, Moment(since, 0), Moment(until, 0), lost_at
    )


@pytest.mark.parametrize(
    ("store_losses", "takeovers", "is_excused"),
    [([(11, 12)], [15], True), ([(11, 12)], [], False), ([], [15], False), ([(1, 2)], [15], False)],
)
def test_a_lease_may_break_only_when_leader_and_store_both_go(store_losses, takeovers, is_excused):
    lost = [tenure(CARDS, 5, 10, lost_at=20)]
    shared = [tenure(PORTS, 5, 20), tenure(PORTS, 16, 30), tenure(PORTS, 31, 40)]
    changes = dict.fromkeys((CARDS.service, PORTS.service), takeovers)

    for tenures in (lost, shared):
        assert len(list(broken_leases(tenures, store_losses, changes))) == (not is_excused)

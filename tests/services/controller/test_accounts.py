import msgspec
import pytest

from gpuweave.services.controller.accounts import (
    OTHERS,
    PAGE_SIZE,
    PAGES,
    Accounts,
    Charge,
    Payer,
    total,
)
from gpuweave.services.controller.accounts import payers_of as payers
from gpuweave.services.controller.holdings import Holding
from gpuweave.services.controller.prices import Measures
from gpuweave.shared.bus.client import MAX_BODY_BYTES

HOUR = 3600
TEAM = Payer("namespace", "team")


def spent(accounts, now, by="namespace"):
    return {balance.payer.name: balance.spent.cost for balance in accounts.all_by(by, now)}


def test_each_rate_counts_only_while_it_holds():
    accounts = Accounts()
    accounts.charge({"a": [(TEAM, Measures(1)), (TEAM, Measures(2))]}, 0)
    accounts.charge({"b": [(TEAM, Measures(10))]}, HOUR)
    accounts.charge({"a": []}, 2 * HOUR)
    accounts.charge({"b": []}, 3 * HOUR)
    assert spent(accounts, 9 * HOUR) == {"team": 3 + 13 + 10}


def test_a_clock_that_is_set_back_refunds_nothing():
    accounts = Accounts()
    accounts.charge({"a": [(TEAM, Measures(1))]}, HOUR)
    assert spent(accounts, 0) == {"team": 0}


@pytest.mark.parametrize(
    ("rate_after", "expected"),
    [(4, 8), (0, 4), (1, 5), (9, 8)],
    ids=["held throughout", "released", "shrunk", "grown"],
)
def test_the_time_between_leaders_is_charged_at_the_lower_rate(rate_after, expected):
    old, new = Accounts(), Accounts()
    old.charge({"a": [(TEAM, Measures(4))]}, 0)
    new.charge({"a": [(TEAM, Measures(rate_after))] if rate_after else []}, 2 * HOUR)
    new.restore(old.balances(TEAM.page, HOUR), [Charge((TEAM,), Measures(rate_after), 0)], 2 * HOUR)
    assert spent(new, 3 * HOUR) == {"team": expected + rate_after}


@pytest.mark.parametrize(
    ("name", "bound_at", "team", "own"),
    [
        pytest.param("b", 3 * HOUR, 0, 0, id="bound at its end"),
        pytest.param("b", 2 * HOUR, 4, 4, id="bound halfway"),
        pytest.param("b", HOUR - 1, 8, 8, id="bound too late to be stored"),
        pytest.param("a", None, 8, 12, id="a known claim"),
        pytest.param("b", None, 0, 0, id="a new claim"),
    ],
)
def test_the_time_between_leaders_is_charged_only_from_the_bind(name, bound_at, team, own):
    old, new, rate = Accounts(), Accounts(), Measures(4)
    before, after = ((TEAM, Payer("workload", each, "team")) for each in ("a", name))
    old.charge({"node": [(payer, rate) for payer in before]}, 0)
    new.charge({"node": [(payer, rate) for payer in after]}, 3 * HOUR)
    stored = [*old.all_by("namespace", HOUR), *old.all_by("workload", HOUR)]
    new.restore(stored, [Charge(after, rate, bound_at)], 3 * HOUR)
    assert spent(new, 3 * HOUR) == {"team": 4 + team}
    assert spent(new, 3 * HOUR, "workload")[name] == own


def test_counting_starts_afresh_when_nothing_was_stored():
    accounts = Accounts()
    accounts.charge({"a": [(TEAM, Measures(1))]}, HOUR)
    accounts.restore([], [Charge((TEAM,), Measures(1), 0)], HOUR)
    assert spent(accounts, HOUR) == {"team": 0}


def test_nothing_is_stored_while_nothing_is_held():
    accounts = Accounts()
    accounts.charge({"a": [(TEAM, Measures(1))]}, 0)
    assert accounts.take_changed_pages() == accounts.take_changed_pages() == {TEAM.page}
    accounts.charge({"a": []}, HOUR)
    assert accounts.take_changed_pages() == {TEAM.page}
    assert accounts.take_changed_pages() == set()


@pytest.mark.parametrize("at_once", [False, True], ids=["one after another", "all at once"])
def test_accounts_are_bounded_and_their_sum_stays_true(at_once):
    accounts, count = Accounts(), PAGES * PAGE_SIZE + 1500
    for i in range(count):
        charge = [(Payer("namespace", f"n{i}"), Measures(1))]
        accounts.charge({f"node{i * at_once}": charge}, 0 if at_once else i * HOUR)
    totals = spent(accounts, HOUR if at_once else count * HOUR)
    assert len(totals) <= PAGES * PAGE_SIZE + 1
    assert sum(totals.values()) == count
    assert totals[OTHERS] >= 1500
    assert ("n0" in totals) == at_once


def test_a_page_of_the_longest_names_fits_one_stored_value():
    holding = Holding("claim", "n" * 63, "id", "node", (), "\x01" * 5000)
    payer = next(payer for payer in payers(holding, "pool") if payer.by == "workload")
    accounts = Accounts()
    accounts.charge({"node": [(payer, total([Measures(*[1e-7 / 3] * 4)]))]}, 1e9 / 3)
    assert len(msgspec.json.encode(accounts.balances(payer.page, 2e9) * PAGE_SIZE)) < MAX_BODY_BYTES

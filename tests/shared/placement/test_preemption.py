import itertools
import random

import pytest

from gpuweave.shared.api.budget import Budget, BudgetSpec, BudgetStatus
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.api.selectors import LabelSelector
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.holder import Claim, Holder, HostPort
from gpuweave.shared.placement.preemption.options import Eviction
from gpuweave.shared.placement.preemption.search import MOST_CANDIDATES, VictimSearch
from gpuweave.shared.placement.trial import Trial
from tests.support.builders import GIB, fleet_of, holder, machine

DB = {"app": "db"}
PORT = (HostPort(80, "TCP", "0.0.0.0"),)


def on(card, gib, name, **fields):
    return holder(fields.pop("node", "n1"), card, gib * GIB, name=name, **fields)


def wanting(gib, count=1, **fields):
    return Demand(gpu=GpuRequest(count, vram_mib=gib * GIB), priority=10, namespace="a", **fields)


def add_budget(fleet, allowed, name="db"):
    metadata = ObjectMeta(name=name, namespace="default")
    spec = BudgetSpec(LabelSelector(match_labels=DB))
    fleet.facts.budgets[metadata.key] = Budget(metadata, spec, BudgetStatus(allowed))


def victims(fleet, demand, **options):
    found = VictimSearch(fleet, Eviction(fleet, demand.priority, **options)).take(demand)
    return None if found is None else {victim.name for victim in found}


PAIR = Holder(
    "pair", "n1", "default", "pair", slices=tuple(Slice(f"GPU-n1-{i}", 16 * GIB, 0) for i in (2, 3))
)


@pytest.mark.parametrize(
    ("cards", "holders", "demand", "expected"),
    [
        (1, [on(0, 4, "a"), on(0, 4, "b"), on(0, 8, "c")], wanting(8), {"c"}),
        (1, [on(0, 4, "a"), on(0, 4, "b"), on(0, 8, "c", priority=1)], wanting(8), {"a", "b"}),
        (2, [on(0, 16, "old", created="1"), on(1, 16, "new", created="2")], wanting(16), {"new"}),
        (
            2,
            [on(0, 8, "a"), on(1, 8, "b"), on(0, 8, "x", priority=10), on(1, 8, "y", priority=10)],
            wanting(16),
            None,
        ),
        (2, [on(0, 16, "a")], wanting(16, 2), {"a"}),
        (4, [on(0, 16, "a"), on(1, 16, "b"), PAIR], wanting(16, 2), {"pair"}),
        (2, [on(0, 16, "a"), on(1, 16, "going", priority=99, leaving="2")], wanting(16), {"going"}),
        (2, [on(0, 16, "a"), on(1, 16, "stuck", leaving="0")], wanting(16), {"a"}),
        (
            1,
            [on(0, 8, "daemon", pinned=True), on(0, 8, "bus", claim=Claim(0, ""))],
            wanting(8),
            None,
        ),
        (
            1,
            [on(0, 8, "a"), on(0, 1, "web", host_ports=PORT)],
            wanting(4, host_ports=PORT),
            {"web"},
        ),
        (
            1,
            [on(0, 16, "a"), on(0, 0, "cpu", resources={"cpu": 32_000})],
            wanting(8, resources=(("cpu", 1),)),
            {"a", "cpu"},
        ),
    ],
    ids=[
        "fewest",
        "lowest-before-fewest",
        "youngest-among-equals",
        "room-on-two-cards-is-no-room",
        "one-freed-and-one-idle",
        "one-victim-frees-two-cards",
        "waits-for-one-that-is-leaving",
        "not-for-one-that-is-stuck",
        "never-daemons-or-claims",
        "for-a-host-port",
        "for-cpu-too",
    ],
)
def test_who_is_evicted(cards, holders, demand, expected):
    assert victims(fleet_of(machine(cards=cards), *holders), demand, overdue="1") == expected


def test_a_budget_counts_evictions_under_way_and_two_budgets_protect_outright():
    fleet = fleet_of(machine(), on(0, 8, "a", labels=DB), on(0, 8, "b", labels=DB))
    add_budget(fleet, 1)
    assert len(victims(fleet, wanting(8))) == 1
    assert victims(fleet, wanting(16)) is None
    assert victims(fleet, wanting(16), evicting={"a"}) is None

    add_budget(fleet, 5, "another")

    assert victims(fleet, wanting(8)) is None


@pytest.mark.parametrize("seed", range(150))
def test_no_allowed_set_is_lower_or_fewer_than_the_one_chosen(seed):
    draw = random.Random(seed)
    fleet = fleet_of(*(machine(name, 2, cpu=8) for name in ("n1", "n2")))
    for node, card in itertools.product(("n1", "n2"), (0, 1)):
        for gib in draw.choice([(16,), (8, 8), (2, 6, 8), (4, 4, 4, 4), (3, 5), (1, 2, 3, 10)]):
            fields = {
                "priority": draw.choice([0, 0, 1, 2, 10]),
                "labels": draw.choice([{}, {}, DB]),
            }
            fleet.add(
                holder(node, card, gib * GIB, resources={"cpu": draw.choice([0, 1000])}, **fields)
            )
    add_budget(fleet, allowed := draw.randint(0, 2))
    demand = wanting(draw.choice([9, 12, 16]), resources=(("cpu", draw.choice([1000, 6000])),))
    before = dict(fleet.holders)

    def fits_without(holders):
        with Trial(fleet) as trial:
            trial.remove(h.id for h in holders)
            return fitting_nodes(fleet, demand).any()

    def cost(holders):
        return max(h.priority for h in holders), len(holders)

    chosen = VictimSearch(fleet, Eviction(fleet, demand.priority)).take(demand)

    assert fleet.holders == before
    sets = sorted(
        (
            subset
            for node in fleet.nodes.values()
            for size in range(1, len(node.holders) + 1)
            for subset in itertools.combinations(node.holders.values(), size)
            if cost(subset)[0] < 10 and sum(h.labels == DB for h in subset) <= allowed
        ),
        key=cost,
    )
    best = next(filter(fits_without, sets), None)
    assert (chosen and cost(chosen)) == (best and cost(best))
    assert chosen is None or (
        fits_without(chosen) and sum(h.labels == DB for h in chosen) <= allowed
    )


def test_room_that_is_being_freed_is_found_behind_many_nodes_that_free_none():
    names = [f"n{number}" for number in range(2 * MOST_CANDIDATES)]
    fleet = fleet_of(*map(machine, names))
    for name in names[:-1]:
        fleet.add(on(0, 16, f"gpu-{name}", node=name))
        fleet.add(on(0, 0, f"cpu-{name}", node=name, leaving="2"))
    fleet.add(on(0, 16, "going", node=names[-1], leaving="2"))

    assert victims(fleet, wanting(16)) == {"going"}

import math
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from benchmarks.expansion import OFFERS, burst, fits
from benchmarks.mixes import MIXES
from gpuweave.shared.api.gang import gang_of
from gpuweave.shared.api.node import Taint
from gpuweave.shared.api.pool import Oversubscription
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.expansion.purchase import Offer, PoolLimits, plan_purchase
from gpuweave.shared.placement.holder import HostPort
from gpuweave.shared.placement.plan import Member
from gpuweave.shared.placement.quota import Limit
from tests.support.builders import A100, GIB, T4, container, fleet_of, holder, machine, stored_pod
from tests.support.rules import away, listening, near, spread, term

HOST = "kubernetes.io/hostname"


def offer(key, cards, cost, daemons=(), **fields):
    return Offer(key, machine("placeholder", cards, **fields), daemons, cost)


ONE, FOUR, BIG = offer("one", 1, 1.0), offer("four", 4, 3.0), offer("big", 1, 4.5, kind=A100)


def limits(nodes=100, cost=math.inf, missing=0, warm=0):
    return {"default": PoolLimits(nodes, cost, missing, warm)}


def pods(count, gib=8, name="p", app="web", gpu=None, **spec):
    request = gpu or GpuRequest(vram_mib=gib * GIB)
    made = (stored_pod(f"{name}{n}", request, labels={"app": app}, **spec) for n in range(count))
    return [Member(pod, demand_of(pod)) for pod in made]


def gang(fleet, name, count, size=None, gib=16, **spec):
    members = pods(count, gib, name, wants={"gang": name, "gang-size": size or count}, **spec)
    for pod, _ in members:
        fleet.facts.gang_members.setdefault(gang_of(pod.metadata), {})[pod.metadata.uid] = pod
    return members


def with_quota(fleet, gib):
    fleet.facts.limits["default"] = {"q": Limit("q", (gib * GIB, None, None, None, None))}
    return fleet


def plan(waiting, offers=(ONE, FOUR, BIG), fleet=None, coming=(), **limit):
    return plan_purchase(fleet or fleet_of(), waiting, coming, offers, limits(**limit))


def keys(purchase):
    return sorted(node.offer.key for node in purchase.nodes)


def served(purchase):
    return sorted(pod.metadata.uid for node in purchase.nodes for pod, _ in node.pods)


@pytest.mark.parametrize(
    ("waiting", "bought"),
    [
        pytest.param([], [], id="nothing-waits"),
        pytest.param(pods(2), ["one"], id="two-share-a-card"),
        pytest.param(pods(4), ["one", "one"], id="two-small-nodes-beat-a-large"),
        pytest.param(pods(10), ["four", "one"], id="a-large-node-and-the-rest"),
        pytest.param(pods(1, 40) + pods(5, name="q"), ["big"], id="small-pods-ride-along"),
        pytest.param(pods(1, gpu=GpuRequest(2, 1000)), ["four"], id="two-whole-cards"),
        pytest.param(pods(2, 1, containers=[container(cpu="20")]), ["one"] * 2, id="cpu-binds"),
        pytest.param(pods(8, containers=[listening()]), ["one"] * 8, id="one-host-port"),
        pytest.param(pods(8, **away(term(key=HOST))), ["one"] * 8, id="anti-affinity"),
        pytest.param(pods(4, **near(term(key=HOST))), ["four"], id="all-on-one-node"),
        pytest.param(
            pods(1, name="q", app="cache", **near(term(key=HOST))) + pods(1),
            ["one"],
            id="affinity-to-a-later-pod",
        ),
    ],
)
def test_the_cheapest_set_is_bought_once(waiting, bought):
    purchase = plan(waiting)

    assert (keys(purchase), purchase.unserved) == (bought, {})
    assert plan(waiting, coming=[node.offer for node in purchase.nodes]) == ([], {})


def test_room_that_exists_or_is_coming_is_used_first():
    purchase = plan(pods(5), fleet=fleet_of(machine(), holder(vram=8 * GIB)), coming=[ONE])

    assert (keys(purchase), len(served(purchase))) == (["one"], 2)


def test_an_offer_that_is_only_on_its_way_is_not_bought_again():
    assert keys(plan(pods(16), [ONE], coming=[FOUR])) == ["one"] * 4


def test_oversubscription_shares_more_but_never_a_whole_card():
    doubled = [offer("o", 1, 1.0, kind=replace(T4, oversubscription=Oversubscription(200, 200)))]
    whole = pods(2, name="w", gpu=GpuRequest(share_milli=1000))

    assert len(plan(pods(4) + whole, doubled).nodes) == 3


def test_zones_fill_evenly():
    zones = [offer(zone, 1, cost, labels={"zone": zone}) for zone, cost in (("a", 1), ("b", 2))]
    fleet = fleet_of(*(machine(zone, 0, labels={"zone": zone}) for zone in "ab"))

    purchase = plan(pods(8, **spread()), zones, fleet)

    assert (keys(purchase), purchase.unserved) == (["a", "a", "b", "b"], {})


def test_a_pod_that_names_a_pool_gets_a_node_there():
    offers = [ONE, offer("dear", 1, 9.0, pool="vision")]
    both = limits() | {"vision": limits()["default"]}
    waiting = pods(1, wants={"gpupool": "vision"})

    assert keys(plan_purchase(fleet_of(), waiting, [], offers, both)) == ["dear"]
    assert keys(plan_purchase(fleet_of(), waiting, [], offers, limits())) == []


PROXY = holder(host_ports=(HostPort(8080, "TCP", "0.0.0.0"),), pinned=True)
HEAVY = holder(resources={"cpu": 30_000}, pinned=True)
CLAIM = [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]


@pytest.mark.parametrize(
    ("waiting", "offers", "reason"),
    [
        (pods(1, containers=[listening(8080)]), [offer("o", 1, 1, (PROXY,))], "host port 8080"),
        (pods(1, containers=[container(cpu="4")]), [offer("o", 1, 1, (HEAVY,))], "short of CPU"),
        (pods(1, 100), [ONE, BIG], "short of GPU memory"),
        (pods(1), [offer("o", 1, 1, taints=(Taint(key="spot", effect="NoSchedule"),))], "spot"),
        (pods(1, nodeSelector={HOST: "n1"}), [ONE], "No offer would take it"),
        (pods(1, **near(term("absent", HOST))), [ONE], "would not help"),
        (pods(1, volumes=CLAIM), [ONE], "would not help"),
        (pods(1), [], "No pool has an offer"),
    ],
    ids=["daemon-port", "daemon-cpu", "size", "taint", "selector", "affinity", "volume", "none"],
)
def test_nothing_is_bought_for_a_pod_that_a_node_would_not_help(waiting, offers, reason):
    purchase = plan(waiting, offers)

    assert purchase.nodes == []
    assert reason in purchase.unserved["p0"]


@pytest.mark.parametrize(("quota", "bought", "bound"), [(16, [], []), (24, ["one"], ["p0"])])
def test_room_is_bought_only_for_what_a_quota_lets_bind(quota, bought, bound):
    fleet = with_quota(fleet_of(machine(), holder(vram=16 * GIB)), quota)

    purchase = plan(pods(5), fleet=fleet)

    assert (keys(purchase), served(purchase)) == (bought, bound)
    assert len(purchase.unserved) == 5 - len(bound)
    assert all("over quota" in reason for reason in purchase.unserved.values())
    assert plan(pods(5), fleet=fleet, coming=[ONE]).nodes == []


def test_a_pod_that_cannot_run_does_not_use_up_the_quota():
    waiting = pods(9, name="stuck", **near(term("absent", HOST))) + pods(1)

    assert served(plan(waiting, fleet=with_quota(fleet_of(), 8))) == ["p0"]


@pytest.mark.parametrize(
    ("limit", "bought", "count", "reason"),
    [
        ({"nodes": 1}, ["big"], 10, "maximum of nodes"),
        ({"nodes": -2}, [], 0, "maximum of nodes"),
        ({"cost": 4.0}, ["four", "one"], 10, "hourly budget"),
        ({"cost": 0.5}, [], 0, "hourly budget"),
    ],
    ids=["one-node", "over-the-maximum", "budget", "no-budget"],
)
def test_limits_serve_as_many_as_they_can(limit, bought, count, reason):
    purchase = plan(pods(20), **limit)

    assert (keys(purchase), len(served(purchase))) == (bought, count)
    assert len(purchase.unserved) == 20 - count
    assert all(reason in each for each in purchase.unserved.values())


def test_a_budget_is_not_lost_to_rounding():
    assert len(plan(pods(3, 16), [offer("o", 1, 0.8)], cost=2.4).nodes) == 3


@pytest.mark.parametrize("rule", [{}, away(term("urgent", HOST))], ids=["plain", "anti-affinity"])
def test_higher_priorities_come_first_where_limits_bind(rule):
    waiting = pods(40, 1) + pods(2, 8, "u", "urgent", priority=9, **rule)

    purchase = plan(waiting, [ONE], nodes=2)

    assert {"u0", "u1"} <= set(served(purchase))


def test_a_gang_gets_all_that_it_needs_or_nothing():
    fleet = fleet_of()
    waiting = gang(fleet, "a", 4) + gang(fleet, "b", 2) + gang(fleet, "c", 2)

    purchase = plan(waiting + gang(fleet, "d", 1, size=2), [ONE], fleet, nodes=3)

    assert (keys(purchase), served(purchase)) == (["one"] * 2, ["b0", "b1"])
    assert "needs 4 pods together, and only 3 would fit" in purchase.unserved["a0"]
    assert "only 1 wait" in purchase.unserved["d0"]


def test_a_gang_beyond_its_quota_buys_nothing():
    fleet = with_quota(fleet_of(), 32)

    assert plan(gang(fleet, "a", 3), fleet=fleet).nodes == []


@pytest.mark.parametrize(
    ("waiting", "coming", "limit", "bought"),
    [
        pytest.param([], [], {"missing": 2}, ["one", "one"], id="minimum"),
        pytest.param(pods(1), [], {"missing": 1}, ["one"], id="pods-make-up-the-minimum"),
        pytest.param([], [], {"warm": 5}, ["four", "one"], id="warm"),
        pytest.param([], [FOUR], {"warm": 4}, [], id="warm-cards-on-their-way"),
        pytest.param(pods(1), [ONE], {"warm": 1}, ["one"], id="a-pod-takes-the-warm-card"),
        pytest.param([], [], {"warm": 9, "nodes": 1}, ["four"], id="warm-within-the-maximum"),
        pytest.param([], [], {"missing": 3, "cost": 2}, ["one"] * 2, id="minimum-within-budget"),
    ],
)
def test_a_pool_keeps_its_reserves(waiting, coming, limit, bought):
    assert keys(plan(waiting, coming=coming, **limit)) == bought


def state(fleet):
    nodes = {name: (node.machine, node.closed, node.used) for name, node in fleet.nodes.items()}
    return nodes, dict(fleet.holders), fleet.leaving, fleet.open.sum()


@pytest.mark.parametrize("seed", range(30))
def test_any_plan_is_sound(seed):
    random = Random(seed)
    waiting = [
        Member(pod, replace(demand, priority=random.randrange(3)))
        for pod, demand in burst(random.choice(MIXES), random.choice((5, 20, 150)), seed)
    ]
    fleet = fleet_of(*[machine(cards=2), holder(vram=4 * GIB)][: random.randrange(3)])
    nodes, cost = random.choice((3, 20, 500)), random.choice((9.0, 60.0, math.inf, math.inf))
    before = state(fleet)

    purchase = plan(waiting, OFFERS, fleet, nodes=nodes, cost=cost, warm=random.randrange(3))

    coming = [node.offer for node in purchase.nodes]
    spent = sum(each.cost_per_hour for each in coming)
    assert state(fleet) == before
    assert len(coming) <= nodes and spent <= cost + 1e-6
    assert all(fits([demand for _, demand in node.pods], node.offer) for node in purchase.nodes)
    assert set(Counter([*served(purchase), *purchase.unserved]).values()) == {1}
    if not purchase.unserved:
        assert plan(waiting, OFFERS, fleet, coming) == ([], {})


def entangled(random, fleet):
    """Groups of pods, each with a rule that arithmetic does not know."""
    for name in "abcde":
        count, gib = random.randint(1, 7), random.choice((2, 5, 8, 16, 40))
        rule = random.choice(
            (
                {},
                {"containers": [listening()]},
                away(term(name, HOST)),
                away(term("a", HOST)),
                near(term("a", HOST)),
                None,
            )
        )
        if rule is None:
            yield from gang(fleet, name, count, gib=gib)
        else:
            yield from pods(count, gib, name, name, priority=random.randrange(2), **rule)


@pytest.mark.parametrize("seed", range(20))
def test_rules_hold_on_every_bought_node(seed):
    random = Random(seed)
    fleet = with_quota(fleet_of(), random.choice((60, 10_000)))
    waiting, nodes = list(entangled(random, fleet)), random.choice((4, 100))

    purchase = plan(waiting, fleet=fleet, nodes=nodes)

    assert (fleet.nodes, fleet.holders) == ({}, {})
    assert len(purchase.nodes) <= nodes
    for node in purchase.nodes:
        demands = [demand for _, demand in node.pods]
        apps = Counter(dict(demand.labels)["app"] for demand in demands)
        assert fits(demands, node.offer)
        assert sum(bool(demand.host_ports) for demand in demands) <= 1
        for demand in (demand for demand in demands if demand.relations):
            others = apps - Counter([dict(demand.labels)["app"]])
            for rule in demand.relations.anti_affinity:
                assert not others[rule.selector[0].values[0]]
            assert not demand.relations.affinity or apps["a"]
    granted = sum(demand.gpu.vram_mib for node in purchase.nodes for _, demand in node.pods)
    assert granted <= fleet.facts.limits["default"]["q"].total[0]
    for members in fleet.facts.gang_members.values():
        assert len({uid in purchase.unserved for uid in members}) == 1
    coming = [node.offer for node in purchase.nodes]
    assert plan(waiting, fleet=fleet, coming=coming, nodes=nodes - len(coming)).nodes == []

"""What the expander's plans cost beside the optimum and beside whole cards, and how long they take.

Run `python -m benchmarks.expansion --help`. docs/purchasing.md has the method.
"""

import math
import time
from collections.abc import Iterable, Sequence
from itertools import combinations, islice
from random import Random
from statistics import fmean
from typing import Annotated

import msgspec
from cyclopts import App, Parameter, validators
from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from benchmarks.mixes import A100, GIB, L4, L40S, MIXES, demands, fleet_of
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import WHOLE_CARD, encode_request
from gpuweave.shared.placement.demand import Demand, demand_of
from gpuweave.shared.placement.expansion.draft import add_node
from gpuweave.shared.placement.expansion.purchase import Bought, Offer, PoolLimits, plan_purchase
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import Card, CardKind, Machine
from gpuweave.shared.placement.needs import Need, need_on
from gpuweave.shared.placement.plan import Member, holder_for
from gpuweave.shared.placement.pool_policies import PoolPolicies

SMALL, LARGE, HUGE = 12, 200, 5000
UNLIMITED = {Machine("", {}).pool: PoolLimits(1 << 30, math.inf, 0, 0)}
_DAEMON = Holder("agent", "", resources={"cpu": 200, "memory": GIB // 2, "pods": 1}, pinned=True)


def _offer(name: str, kind: CardKind, count: int, cores: int, gib: int, cost: float) -> Offer:
    cards = tuple(Card(f"GPU-{index}", index, kind) for index in range(count))
    allocatable = {"cpu": cores * 1000, "memory": gib * GIB, "pods": 110}
    return Offer(f"{name}x{count}-{cores}", Machine("", allocatable, cards), (_DAEMON,), cost)


OFFERS = (
    _offer("l4", L4, 1, 4, 16, 0.80),
    _offer("l4", L4, 1, 16, 64, 1.32),
    _offer("l4", L4, 4, 48, 192, 4.60),
    _offer("l4", L4, 8, 192, 768, 13.35),
    _offer("l40s", L40S, 1, 8, 64, 2.24),
    _offer("l40s", L40S, 4, 48, 384, 10.49),
    _offer("a100", A100, 1, 16, 170, 5.07),
    _offer("a100", A100, 8, 96, 1152, 32.77),
)


def burst(mix: str, pods: int, seed: int) -> list[Member]:
    """Pods that want a GPU, and that some offer can take."""
    stream = (demand for demand in demands(mix, Random(seed)) if demand.gpu)
    possible = (each for each in stream if any(fits([each], offer) for offer in OFFERS))
    return [_member(f"pod-{n}", demand) for n, demand in enumerate(islice(possible, pods))]


def _member(name: str, demand: Demand) -> Member:
    amounts = dict(demand.resources)
    requests = {"cpu": f"{amounts['cpu']}m", "memory": str(amounts["memory"])}
    annotations = {names.REQUEST: encode_request(*demand.requests)}
    raw = {
        "metadata": {"name": name, "uid": name, "namespace": "default", "annotations": annotations},
        "spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]},
    }
    pod = msgspec.convert(raw, Pod)
    return Member(pod, demand_of(pod))


def fits(pods: Sequence[Demand], offer: Offer) -> bool:
    """Tries every way to put them on the node's cards. It shares no packing code with the plan."""
    for name, total in offer.machine.allocatable.items():
        taken = sum(dict(pod.resources).get(name, 0) for pod in pods)
        if taken + sum(daemon.resources[name] for daemon in offer.daemons) > total:
            return False
    kind, wants = offer.machine.cards[0].kind, []
    for request in (request for pod in pods for request in pod.requests):
        if (need := need_on(request, kind)) is None:
            return False
        wants.append((request.count, need))
    cards = [(kind.vram_mib, WHOLE_CARD)] * len(offer.machine.cards)
    return _assignable(sorted(wants, reverse=True), cards)


def _assignable(wants: Sequence[tuple[int, Need]], cards: list[tuple[int, int]]) -> bool:
    if not wants:
        return True
    count, (vram, compute) = wants[0]
    roomy = sorted(card for card in cards if card[0] >= vram and card[1] >= compute)
    for chosen in dict.fromkeys(combinations(roomy, count)):
        after = list(cards)
        for card in chosen:
            after.remove(card)
        if _assignable(wants[1:], after + [(v - vram, c - compute) for v, c in chosen]):
            return True
    return False


def optimum(pods: Sequence[Demand], offers: Sequence[Offer] = OFFERS) -> float:
    """Exact: the cheapest node for every subset of the pods, then the cheapest partition."""
    offers = sorted(offers, key=lambda offer: offer.cost_per_hour)
    prices = [offer.cost_per_hour for offer in offers] + [math.inf]
    cheapest, best = [0] * (1 << len(pods)), [0.0] * (1 << len(pods))
    for subset in range(1, len(best)):
        inside = [at for at in range(len(pods)) if subset >> at & 1]
        # An offer that is too small for a part of the subset is too small for all of it.
        at = max(cheapest[subset ^ 1 << each] for each in inside)
        while at < len(offers) and not fits([pods[each] for each in inside], offers[at]):
            at += 1
        cheapest[subset] = at
        others = rest = subset & subset - 1
        cost = prices[at]
        while rest:
            cost = min(cost, prices[cheapest[subset ^ rest]] + best[rest])
            rest = rest - 1 & others
        best[subset] = cost
    return best[-1]


def planned(members: Sequence[Member]) -> float:
    purchase = plan_purchase(Fleet(), members, [], OFFERS, UNLIMITED)
    assert not purchase.unserved
    return _cost(node.offer for node in purchase.nodes)


def really_bought(members: Sequence[Member], seed: int) -> float:
    """Nodes arrive in random order. After each, the scheduler binds, and the expander plans."""
    fleet, policies, random = Fleet(), PoolPolicies(), Random(seed)
    waiting = list(members)
    coming: list[Bought] = []
    bought: list[Offer] = []
    for member in waiting:
        policies.observe(member.demand)
    while waiting:
        purchase = plan_purchase(fleet, waiting, [node.offer for node in coming], OFFERS, UNLIMITED)
        bought += [node.offer for node in purchase.nodes]
        coming += purchase.nodes
        arrived = coming.pop(random.randrange(len(coming)))
        add_node(fleet, f"node-{len(fleet.nodes)}", arrived.offer)
        for member in (*arrived.pods, *waiting):
            is_waiting = member.pod.metadata.uid not in fleet.holders
            if is_waiting and (holder := holder_for(fleet, member, policies)):
                fleet.add(holder)
        waiting = [member for member in waiting if member.pod.metadata.uid not in fleet.holders]
    return _cost(bought)


def whole_cards(pods: Sequence[Demand]) -> float:
    """The cheapest single type that takes every pod, with cards unshared: first fit, decreasing."""
    costs = []
    for offer in (offer for offer in OFFERS if all(fits([pod], offer) for pod in pods)):
        whole = [_whole(pod) for pod in pods]
        nodes: list[list[Demand]] = []
        for pod in sorted(whole, key=lambda pod: (_cards([pod]), pod.resources), reverse=True):
            spare = len(offer.machine.cards) - _cards([pod])
            roomy = (node for node in nodes if _cards(node) <= spare and fits([*node, pod], offer))
            if (node := next(roomy, None)) is None:
                nodes.append(node := [])
            node.append(pod)
        costs.append(len(nodes) * offer.cost_per_hour)
    return min(costs)


def _whole(pod: Demand) -> Demand:
    return replace(pod, gpu=replace(pod.requests[0], share_milli=WHOLE_CARD))


def _cards(pods: Iterable[Demand]) -> int:
    return sum(pod.requests[0].count for pod in pods)


def _cost(offers: Iterable[Offer]) -> float:
    return sum(offer.cost_per_hour for offer in offers)


def _optimum_table(seeds: int) -> Table:
    title = f"% over the optimum, mean (worst) of {seeds} bursts of {SMALL} pods"
    table = Table("mix", "plan", "bought", title=title)
    for mix in MIXES:
        rows = []
        for seed in range(seeds):
            members = burst(mix, SMALL, seed)
            least = optimum([member.demand for member in members])
            costs = planned(members), really_bought(members, seed)
            rows.append([100 * (cost / least - 1) for cost in costs])
        columns = zip(*rows, strict=True)
        table.add_row(mix, *(f"{fmean(each):z.1f} ({max(each):z.1f})" for each in columns))
    return table


def _saving_table(seeds: int) -> Table:
    title = f"% saved against one type with whole cards, {seeds} bursts of {LARGE} pods"
    table = Table("mix", "plan", "bought", title=title, min_width=len(title))
    # No one type serves the last mix.
    for mix in MIXES[:-1]:
        bursts = [burst(mix, LARGE, seed) for seed in range(seeds)]
        plain = sum(whole_cards([member.demand for member in members]) for members in bursts)
        costs = sum(map(planned, bursts)), sum(map(really_bought, bursts, range(seeds)))
        table.add_row(mix, *(f"{100 * (1 - cost / plain):.1f}" for cost in costs))
    return table


def _speed_table() -> Table:
    title = f"Seconds of CPU to plan for {HUGE} pods"
    table = Table(
        "mix", "sizes", "nodes", "from zero", "1000 full nodes", "all coming", title=title
    )
    full = Fleet()
    for machine in fleet_of(1000):
        full.set_machine(machine.name, machine)
        full.add(Holder(machine.name, machine.name, resources=machine.allocatable))
    for mix in MIXES:
        members = burst(mix, HUGE, 0)
        from_zero, nodes = _timed(Fleet(), members, [])
        times = from_zero, _timed(full, members, [])[0], _timed(Fleet(), members, nodes)[0]
        sizes = len({member.demand for member in members})
        table.add_row(mix, str(sizes), str(len(nodes)), *(f"{each:.2f}" for each in times))
    return table


def _timed(fleet: Fleet, members: list[Member], coming: list[Offer]) -> tuple[float, list[Offer]]:
    start = time.thread_time()
    purchase = plan_purchase(fleet, members, coming, OFFERS, UNLIMITED)
    return time.thread_time() - start, [node.offer for node in purchase.nodes]


def main(*, seeds: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10) -> None:
    """Measure what plans cost, and how long they take.

    Parameters
    ----------
    seeds
        How many small bursts of each mix to run. A fifth as many large ones run.
    """
    console = Console()
    console.print(_optimum_table(seeds))
    console.print(_saving_table(-(-seeds // 5)))
    console.print(_speed_table())


if __name__ == "__main__":
    App(name="python -m benchmarks.expansion", default_command=main)()

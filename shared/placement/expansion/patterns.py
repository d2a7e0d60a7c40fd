"""The search for a cheap set of nodes, by arithmetic alone. The real rules then check its result.

A pass fills one node of each offer, takes the one that holds most worth for its cost, repeats it
while pods last, and goes on with the rest. Passes differ in how they misjudge worth and cost, and
the best one wins. No pass depends on another, nor on offers that it does not take: so, given only
the nodes that it chose, the search finds the same packing again and asks for no more.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple

from gpuweave.shared.placement.expansion.catalogue import Entry, Shape, Size
from gpuweave.shared.placement.expansion.offers import Offer, Supply

_IN_VIEW = 48
"""A node is filled from this many lots, the first in the queue."""
_MOST_PASSES = 150
_EFFORT = 25_000
"""Passes, times the square of the number of lots."""


class Lot(NamedTuple):
    """Pods that are alike."""

    entry: Entry
    rank: int
    """Where limits bind, the lowest is served first."""
    pods: int


class Pattern(NamedTuple):
    offer: Offer
    seats: list[tuple[int, tuple[int, ...]]]
    """For each pod: its lot, and its cards."""
    takes: Counter[int]
    worth: float


Layout = list[tuple[Pattern, int]]
"""With how many nodes have each pattern."""


class _Style(NamedTuple):
    worth: list[float]
    price: dict[str, float]
    by_rank: bool


def search(lots: Sequence[Lot], shapes: Sequence[Shape], supply: Supply, *, paid: bool) -> Layout:
    """Serves most, rank by rank, at least cost. With nodes that are `paid` for, cost is moot."""
    everyone = _served(lots, [lot.pods for lot in lots])
    passes = max(1, min(_MOST_PASSES, _EFFORT // max(1, len(lots)) ** 2))
    best: Layout = []
    best_merit = _merit(lots, best)
    for by_rank in (False, True):
        for seed in range(max(passes, 2) if by_rank else passes):
            if best_merit[0] == everyone and (paid or by_rank):
                return best
            for layout in _pass(lots, shapes, supply, _style(lots, shapes, seed, by_rank)):
                if (merit := _merit(lots, layout)) > best_merit:
                    best, best_merit = layout, merit
    return best


def _style(lots: Sequence[Lot], shapes: Sequence[Shape], seed: int, by_rank: bool) -> _Style:
    random = Random(seed)
    noise = random.uniform(0.05, 0.5) if seed > by_rank else 0.0
    worth = [lot.entry.worth * random.lognormvariate(0, noise) for lot in lots]
    # Where nodes run out before money does, the largest is best, whatever it costs.
    weight = 0 if by_rank and seed % 2 else 1
    price = {
        offer.key: offer.price**weight * Random(f"{seed} {offer.key}").lognormvariate(0, noise / 2)
        for offer in (shape.offer for shape in shapes)
    }
    return _Style(worth, price, by_rank)


def _served(lots: Sequence[Lot], counts: Sequence[int]) -> list[int]:
    by_rank = dict.fromkeys(sorted({lot.rank for lot in lots}), 0)
    for lot, count in zip(lots, counts, strict=True):
        by_rank[lot.rank] += count
    return list(by_rank.values())


def _merit(lots: Sequence[Lot], layout: Layout) -> tuple[list[int], float, int]:
    """At equal cost, fewer nodes: the scheduler then has fewer ways to split their room."""
    counts = [0] * len(lots)
    for pattern, nodes in layout:
        for at, pods in pattern.takes.items():
            counts[at] += pods * nodes
    cost = sum(pattern.offer.cost_per_hour * nodes for pattern, nodes in layout)
    return _served(lots, counts), -round(cost, 6), -sum(nodes for _, nodes in layout)


def _pass(
    lots: Sequence[Lot], shapes: Sequence[Shape], supply: Supply, style: _Style
) -> Iterator[Layout]:
    """Yields the layout that it ends with, and each that one more node would have completed."""
    left = {at: lot.pods for at, lot in enumerate(lots)}
    layout: Layout = []
    patterns: dict[str, Pattern] = {}

    def order(at: int) -> tuple[int, float]:
        return lots[at].rank if style.by_rank else 0, -style.worth[at]

    def appeal(pattern: Pattern) -> tuple[float, ...]:
        price = style.price[pattern.offer.key]
        if not style.by_rank:
            return (pattern.worth / price,)
        first = lots[pattern.seats[0][0]].rank
        urgent = sum(style.worth[at] for at, _ in pattern.seats if lots[at].rank == first)
        return -first, urgent / price, pattern.worth / price, -pattern.offer.price

    while left and (shapes := [shape for shape in shapes if supply.most(shape.offer)]):
        in_view = sorted(islice(left, _IN_VIEW), key=order)
        choices = []
        for shape in shapes:
            pattern = patterns.get(shape.offer.key)
            if pattern is None or not _repeats(pattern, left):
                pattern = patterns[shape.offer.key] = _fill(shape, lots, in_view, left, style)
            if pattern.seats:
                choices.append(pattern)
                if len(pattern.takes) == len(left) and pattern.takes == Counter(left):
                    yield [*layout, (pattern, 1)]
        if not choices:
            for at in in_view:
                del left[at]
            continue
        pattern = max(choices, key=appeal)
        # The last repeat is chosen afresh, since one other node may then take all that is left.
        nodes = min(max(1, _repeats(pattern, left) - 1), supply.most(pattern.offer))
        layout.append((pattern, nodes))
        supply = supply.less(pattern.offer, nodes)
        for at, pods in pattern.takes.items():
            left[at] -= pods * nodes
            if not left[at]:
                del left[at]
    yield layout


def _repeats(pattern: Pattern, left: dict[int, int]) -> int:
    return min((left.get(at, 0) // pods for at, pods in pattern.takes.items()), default=0)


def _fill(
    shape: Shape, lots: Sequence[Lot], order: Sequence[int], left: dict[int, int], style: _Style
) -> Pattern:
    key, resources = shape.offer.key, dict(shape.resources)
    vram, compute = list(shape.vram), list(shape.compute)
    roomiest = max(vram, default=0)
    seats = []
    for at in order:
        size = lots[at].entry.sizes.get(key)
        if size is None or size.vram > roomiest:
            continue
        for _ in range(left[at]):
            if (cards := _seat(size, resources, vram, compute)) is None:
                break
            seats.append((at, cards))
            roomiest = max(vram, default=0)
    takes = Counter(at for at, _ in seats)
    return Pattern(shape.offer, seats, takes, sum(style.worth[at] for at, _ in seats))


def _seat(
    size: Size, resources: dict[str, int], vram: list[int], compute: list[int]
) -> tuple[int, ...] | None:
    """Takes its room from the fullest cards that have it."""
    for name, amount in size.resources:
        if resources[name] < amount:
            return None
    _, count, memory, share = size
    cards = [at for at, free in enumerate(vram) if free >= memory and compute[at] >= share]
    if len(cards) < count:
        return None
    cards = sorted(cards, key=vram.__getitem__)[:count]
    for at in cards:
        vram[at] -= memory
        compute[at] -= share
    for name, amount in size.resources:
        resources[name] -= amount
    return tuple(cards)

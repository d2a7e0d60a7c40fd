"""A pod of several cards prefers the best-linked: fewest NVLink islands, then fewest NUMA nodes."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from gpuweave.shared.placement.cards import cards_with_room
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.rules.check import Score

_WEIGHT = 1.5

# For each card: its model, its island and its NUMA node.
_Wiring = tuple[tuple[str, Hashable, int | None], ...]
_Span = tuple[int, int]
_Positions = tuple[int, ...]


def pre_score(fleet: Fleet, demand: Demand) -> Score | None:
    request = demand.gpu
    if request is None or request.count == 1:
        return None
    if not fleet.by_machine("wired", _is_wired).any():
        return None

    def score(rows: Ints) -> Floats:
        room = cards_with_room(fleet, request).take(rows, axis=1)
        bits = (np.uint64(1) << np.arange(len(room), dtype=np.uint64)) @ room
        wirings = fleet.by_machine("wiring", _wiring, object).take(rows)
        # Equal wirings are one object, and few of them have equal room: judge each pair once.
        keys = list(zip(map(id, wirings), bits.tolist(), strict=True))
        spans = {
            key: _best(wiring, _positions(key[1]), request.count)[0]
            for key, wiring in dict(zip(keys, wirings, strict=True)).items()
        }
        ranks = {span: rank for rank, span in enumerate(sorted(set(spans.values())))}
        return _WEIGHT * np.array([ranks[spans[key]] for key in keys], np.float64)

    return score


def best_linked(
    machine: Machine, choices: Sequence[Sequence[int]], count: int
) -> Sequence[Sequence[int]]:
    """Narrows the choices, so that any `count` cards of one are as well linked as can be."""
    if count == 1 or not _is_wired(machine):
        return choices
    return _best(_wiring(machine), tuple(at for choice in choices for at in choice), count)[1]


def _is_wired(machine: Machine) -> bool:
    return any(card.link is not None or card.numa is not None for card in machine.cards)


def _wiring(machine: Machine) -> _Wiring:
    return _shared(tuple((card.kind.model, card.link, card.numa) for card in machine.cards))


@lru_cache(maxsize=1024)
def _shared(wiring: _Wiring) -> _Wiring:
    return wiring


def _positions(bits: int) -> _Positions:
    return tuple(at for at in range(bits.bit_length()) if bits >> at & 1)


@lru_cache(maxsize=16384)
def _best(wiring: _Wiring, free: _Positions, count: int) -> tuple[_Span, list[_Positions]]:
    def numa(at: int) -> Hashable:
        return wiring[at][2]

    def island(at: int) -> Hashable:
        return (at,) if wiring[at][1] is None else wiring[at][1]

    found: dict[_Positions, _Span] = {}
    for cards in _grouped(free, lambda at: wiring[at][0]):
        for scope in (*_grouped(cards, numa), cards):
            if len(scope) >= count:
                for pool in _fewest(scope, island, count):
                    for choice in _fewest(pool, numa, count):
                        found[choice] = _span(choice, island, count), _span(choice, numa, count)
    best = min(found.values())
    # The smallest first, so that among equals a large island stays whole.
    return best, sorted((choice for choice, span in found.items() if span == best), key=len)


def _grouped(cards: Iterable[int], key: Callable[[int], Hashable]) -> list[_Positions]:
    """Largest first."""
    groups: dict[Hashable, list[int]] = {}
    for at in cards:
        groups.setdefault(key(at), []).append(at)
    return sorted(map(tuple, groups.values()), key=len, reverse=True)


def _span(cards: _Positions, key: Callable[[int], Hashable], count: int) -> int:
    """The most groups that `count` of these cards can touch."""
    return min(count, len(set(map(key, cards))))


def _fewest(cards: _Positions, key: Callable[[int], Hashable], count: int) -> list[_Positions]:
    """Sets of at least `count` cards that span as few groups as possible."""
    groups = _grouped(cards, key)
    if len(groups[0]) >= count:
        return [group for group in groups if len(group) >= count]
    if len(groups[0]) == 1:
        return [cards]
    taken: _Positions = ()
    while len(taken) < count:
        taken += groups.pop(0)
    return [taken]

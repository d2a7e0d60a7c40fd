"""A pod whose containers each have a grant: all must fit on one node's cards at once."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.request import Requests
from gpuweave.shared.placement.cards import cards_with_room, enough_of_one_model
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.machine import CardKind, Machine
from gpuweave.shared.placement.needs import may_use, names_cards, room_on
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.rules.check import Check, Shortfall

# The search is complete long before this, except on contrived requests.
_MOST_STEPS = 2000

_Assignment = tuple[tuple[int, ...], ...]
"""The card positions of each request."""


class _Room(NamedTuple):
    vram: int
    compute: int
    kind: CardKind
    usable: tuple[bool, ...]
    """By each request."""


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    return _Grants(fleet, demand.requests) if demand.more_gpus else None


def assign(node: NodeState, requests: Requests, first: Sequence[int]) -> _Assignment:
    """Gives the first request the cards `first`, unless the others then would not fit."""
    assert node.machine is not None
    rooms = _rooms(node.machine, requests, node.free_vram, node.free_compute)
    assignment = _solve(rooms, requests, tuple(first)) or _solve(rooms, requests, None)
    assert assignment is not None
    return assignment


class _Grants(NamedTuple):
    fleet: Fleet
    requests: Requests

    def passes(self) -> Mask:
        fleet, requests = self
        mask = self._first_fits()
        for request in requests[1:]:
            mask &= enough_of_one_model(fleet, cards_with_room(fleet, request), request.count)
        by_name = any(map(names_cards, requests))
        verdicts: dict[object, bool] = {}
        rows = np.flatnonzero(mask)
        # Most nodes are in one of a few states: judge each state once.
        states = np.vstack((fleet.card_kind, fleet.card_vram, fleet.card_compute)).T[rows]
        for row, state in zip(rows.tolist(), states, strict=True):
            key = row if by_name else state.tobytes()
            if key not in verdicts:
                node, machine = fleet.at(row)
                rooms = _rooms(machine, requests, node.free_vram, node.free_compute)
                verdicts[key] = _solve(rooms, requests, None) is not None
            mask[row] = verdicts[key]
        return mask

    def shortfalls(self) -> Iterable[Shortfall]:
        """Where the first request does not fit by itself, the GPU rule has said why."""
        requests = self.requests

        def fits_empty(machine: Machine) -> bool:
            kinds = [card.kind for card in machine.cards]
            rooms = _rooms(
                machine, requests, [k.vram_room for k in kinds], [k.compute_room for k in kinds]
            )
            return _solve(rooms, requests, None) is not None

        def describe(node: NodeState, machine: Machine) -> Miss:
            free = ", ".join(str(max(0, amount)) for amount in node.free_vram)
            return Miss(
                cause=Cause.GPU_MEMORY,
                message=f"the {len(requests)} grants of its containers do not fit together "
                f"on cards with {free} MiB free",
                fix="free room on the node, or ask for less",
            )

        failed = self._first_fits() & ~self.passes()
        lasting = ~self.fleet.by_machine(("grants", requests), fits_empty)
        yield Shortfall(Cause.GPU_MEMORY, "short of cards", failed, lasting, describe)

    def _first_fits(self) -> Mask:
        first = self.requests[0]
        return enough_of_one_model(self.fleet, cards_with_room(self.fleet, first), first.count)


def _rooms(
    machine: Machine, requests: Requests, vram: Sequence[int], compute: Sequence[int]
) -> tuple[_Room, ...]:
    return tuple(
        _Room(vram[at], compute[at], card.kind, tuple(may_use(r, card) for r in requests))
        for at, card in enumerate(machine.cards)
    )


@lru_cache(maxsize=8192)
def _solve(
    rooms: tuple[_Room, ...], requests: Requests, first: tuple[int, ...] | None
) -> _Assignment | None:
    steps = itertools.count()
    # A container is in two grants because it needs that many different cards.
    may_share = [[set(a.containers).isdisjoint(b.containers) for b in requests] for a in requests]

    def extend(left: list[_Room], index: int) -> _Assignment | None:
        if index == len(requests):
            return ()
        tried = set()
        for cards in [first] if first and index == 0 else _card_sets(left, requests, index):
            if next(steps) > _MOST_STEPS:
                break
            if (alike := tuple(left[at] for at in cards)) in tried:
                continue
            tried.add(alike)
            after = list(left)
            for at in cards:
                need = room_on(requests[index], left[at].kind)
                assert need is not None
                vram, compute, kind, usable = left[at]
                usable = tuple(map(operator.and_, usable, may_share[index]))
                after[at] = _Room(vram - need.vram_mib, compute - need.compute_milli, kind, usable)
            if (rest := extend(after, index + 1)) is not None:
                return (cards, *rest)
        return None

    return extend(list(rooms), 0)


def _card_sets(rooms: list[_Room], requests: Requests, index: int) -> Iterator[tuple[int, ...]]:
    """The tightest first."""
    by_model: dict[str, list[int]] = {}
    for at in sorted(range(len(rooms)), key=lambda at: rooms[at][:2]):
        room = rooms[at]
        need = room_on(requests[index], room.kind)
        if room.usable[index] and need and room.vram >= need[0] and room.compute >= need[1]:
            by_model.setdefault(room.kind.model, []).append(at)
    for cards in by_model.values():
        yield from itertools.combinations(cards, requests[index].count)

"""Replicas of one service prefer different cards, so that one fault does not take them all.

Once a service spans ENOUGH_CARDS, packing alone decides: a hundred small replicas on a hundred
cards would leave none whole.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.cards import card_choices
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.rules.check import Score

ENOUGH_CARDS = 8
_WEIGHT = 1.25

_Siblings = Counter[tuple[str, str]]
"""By node and card UUID."""


class _Services:
    def __init__(self, fleet: Fleet) -> None:
        self.cards: dict[str, _Siblings] = {}

    def add(self, holder: Holder, row: int) -> None:
        for part in holder.slices if holder.service and not holder.leaving else ():
            self.cards.setdefault(holder.service, Counter())[holder.node, part.uuid] += 1

    def remove(self, holder: Holder, row: int) -> None:
        for part in holder.slices if holder.service and not holder.leaving else ():
            cards, card = self.cards[holder.service], (holder.node, part.uuid)
            cards[card] -= 1
            if not cards[card]:
                del cards[card]
            if not cards:
                del self.cards[holder.service]


def _siblings(fleet: Fleet, demand: Demand) -> _Siblings | None:
    if not demand.service or demand.gpu is None or demand.gpu.share_milli == WHOLE_CARD:
        return None
    cards = fleet.index(_Services).cards.get(demand.service)
    return cards if cards and len(cards) < ENOUGH_CARDS else None


def pre_score(fleet: Fleet, demand: Demand) -> Score | None:
    siblings, request = _siblings(fleet, demand), demand.gpu
    if siblings is None or request is None:
        return None

    def score(rows: Ints) -> Floats:
        company = np.zeros(fleet.size)
        for node in (fleet.nodes[name] for name in {name for name, _ in siblings}):
            if choices := card_choices(node, request):
                company[node.row] = min(_ranked(siblings, node, choices, request.count))[0]
        return _WEIGHT * company.take(rows)

    return score


def apart(
    fleet: Fleet, demand: Demand, node: NodeState, choices: Sequence[Sequence[int]]
) -> Sequence[Sequence[int]]:
    """Narrows the choices to the cards with the fewest replicas of the demand's service."""
    siblings = _siblings(fleet, demand)
    if siblings is None or demand.gpu is None:
        return choices
    ranked = _ranked(siblings, node, choices, demand.gpu.count)
    return [cards for company, cards in ranked if company == min(ranked)[0]]


def _ranked(
    siblings: _Siblings, node: NodeState, choices: Sequence[Sequence[int]], count: int
) -> list[tuple[int, list[int]]]:
    """For each choice: the most siblings that a card must have, and the cards with no more."""
    assert node.machine is not None
    company = [siblings[node.name, card.uuid] for card in node.machine.cards]
    ranked = []
    for choice in choices:
        most = sorted(company[at] for at in choice)[count - 1]
        ranked.append((most, [at for at in choice if company[at] <= most]))
    return ranked

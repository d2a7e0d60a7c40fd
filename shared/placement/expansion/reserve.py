"""What a pool keeps with no pod waiting: its minimum of nodes, and its warm cards."""

from collections.abc import Sequence
from itertools import product

from gpuweave.shared.placement.expansion.offers import Offer, Supply
from gpuweave.shared.placement.fleet import Fleet


def warm_cards_left(fleet: Fleet, pool: str, without: str = "") -> int:
    """The pool's cards that could be granted whole, on nodes other than `without`."""
    warm = 0
    for node, machine in fleet.machines():
        usable = fleet.open[node.row] and not (machine.cordoned or node.other_owner)
        if usable and machine.pool == pool and node.name != without:
            held = {part.uuid for holder in node.holders.values() for part in holder.slices}
            warm += sum(card.healthy and card.uuid not in held for card in machine.cards)
    return warm


def top_up(offers: Sequence[Offer], supply: Supply, nodes: int, cards: int) -> list[Offer]:
    """The cheapest mix of two of a pool's offers with that many nodes and cards, or the nearest."""
    if nodes <= 0 and cards <= 0:
        return []
    cheapest: dict[int, Offer] = {}
    for offer in sorted(offers, key=lambda offer: offer.cost_per_hour):
        if offer.machine.cards:
            cheapest.setdefault(len(offer.machine.cards), offer)
    mixes: list[tuple[tuple[int, int, float, int], Offer, int, Offer, int]] = []
    for first, second in product(cheapest.values(), repeat=2):
        for firsts in range(min(supply.most(first), _enough(first, nodes, cards)) + 1):
            nodes_left, cards_left = nodes - firsts, cards - firsts * len(first.machine.cards)
            allowed = supply.less(first, firsts).most(second)
            seconds = min(allowed, _enough(second, nodes_left, cards_left))
            lack = (
                max(0, nodes_left - seconds),
                max(0, cards_left - seconds * len(second.machine.cards)),
                round(firsts * first.cost_per_hour + seconds * second.cost_per_hour, 6),
                firsts + seconds,
            )
            mixes.append((lack, first, firsts, second, seconds))
    if not mixes:
        return []
    _, first, firsts, second, seconds = min(mixes, key=lambda mix: mix[0])
    return [first] * firsts + [second] * seconds


def _enough(offer: Offer, nodes: int, cards: int) -> int:
    return max(0, nodes, -(-cards // len(offer.machine.cards)))

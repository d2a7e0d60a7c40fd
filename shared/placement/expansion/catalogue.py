"""What each demand would take of an empty node of each offer, and so what it is worth."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.expansion.draft import add_node
from gpuweave.shared.placement.expansion.offers import Offer
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.needs import room_on
from gpuweave.shared.placement.rules.registry import MACHINE_RULES, ROOM_RULES

_RULES = (*MACHINE_RULES, *ROOM_RULES)


class Shape(NamedTuple):
    """The room on a new node, once its daemons run."""

    offer: Offer
    row: int
    resources: dict[str, int]
    vram: list[int]
    compute: list[int]


class Size(NamedTuple):
    resources: tuple[tuple[str, int], ...]
    cards: int = 0
    vram: int = 0
    compute: int = 0


class Entry:
    """Stands for all demands that are alike to an empty node."""

    def __init__(self, demand: Demand, sizes: dict[str, Size], worth: float) -> None:
        self.demand = demand
        self.sizes = sizes
        """By the key of each offer that suits it."""
        self.worth = worth
        """The cost of its part of the node on which that part is cheapest."""


class Catalogue:
    def __init__(self, offers: Iterable[Offer]) -> None:
        self._showroom = Fleet()
        self._entries: dict[Demand, Entry] = {}
        self._refusals: dict[Entry, str] = {}
        by_key = {offer.key: offer for offer in offers}
        self.shapes = [self._shape(by_key[key]) for key in sorted(by_key)]

    def entry(self, demand: Demand) -> Entry:
        if demand not in self._entries:
            bare = _bare(demand)
            self._entries[demand] = self._entries[bare] = self._entries.get(bare) or self._new(bare)
        return self._entries[demand]

    def suiting(self, demand: Demand) -> list[Offer]:
        sizes = self.entry(demand).sizes
        return [shape.offer for shape in self.shapes if shape.offer.key in sizes]

    def refusal(self, demand: Demand) -> str:
        """Why no offer suits it."""
        if not self.shapes:
            return "No pool has an offer to buy from."
        entry = self.entry(demand)
        if entry not in self._refusals:
            summary = Explanation(self._showroom, entry.demand).summary()
            self._refusals[entry] = f"No offer would take it. With one new node of each, {summary}"
        return self._refusals[entry]

    def _shape(self, offer: Offer) -> Shape:
        node = add_node(self._showroom, offer.key, offer)
        total = offer.machine.allocatable
        resources = {name: amount - node.used.get(name, 0) for name, amount in total.items()}
        return Shape(offer, node.row, resources, node.free_vram, node.free_compute)

    def _new(self, demand: Demand) -> Entry:
        fits = fitting_nodes(self._showroom, demand, _RULES)
        sized = [(shape, _size(demand, shape)) for shape in self.shapes if fits[shape.row]]
        worth = min((shape.offer.price * _part(size, shape) for shape, size in sized), default=0)
        return Entry(demand, {shape.offer.key: size for shape, size in sized}, worth)


def falls_short(offer: Offer, arrived: Machine, demands: Iterable[Demand]) -> bool:
    """Whether the offer would take one of them, and a node of the size that arrived takes none.

    A cordon, a taint or a sick card is no fault of the offer, so only the sizes are compared.
    """
    cards = tuple(replace(card, healthy=True) for card in arrived.cards)
    sized = replace(offer.machine, allocatable=arrived.allocatable, cards=cards)
    both = Catalogue([offer._replace(key="offered"), offer._replace(key="real", machine=sized)])
    return {key for demand in demands for key in both.entry(demand).sizes} == {"offered"}


def _bare(demand: Demand) -> Demand:
    """Only what the rules about a node and its room read."""
    return Demand(
        resources=demand.resources,
        gpu=demand.gpu,
        more_gpus=demand.more_gpus,
        node_selector=demand.node_selector,
        tolerations=demand.tolerations,
        node_affinity=demand.node_affinity,
        host_ports=demand.host_ports,
        namespace=demand.namespace and "any",
        needs_dpu=demand.needs_dpu,
        pool=demand.pool,
    )


def _size(demand: Demand, shape: Shape) -> Size:
    """Of several grants, the largest: the real rules have the last word."""
    request = demand.gpu
    if request is None or demand.draws:
        return Size(demand.resources)
    needs = (room_on(request, card.kind) for card in shape.offer.machine.cards)
    return Size(demand.resources, request.count, *next(filter(None, needs)))


def _part(size: Size, shape: Shape) -> float:
    """The largest part that it takes of anything on the node."""
    parts = [amount / shape.resources[name] for name, amount in size.resources]
    if size.cards:
        of_card = max(size.vram / max(shape.vram), size.compute / max(*shape.compute, 1))
        parts.append(of_card * size.cards / len(shape.vram))
    return max(parts, default=0.0)

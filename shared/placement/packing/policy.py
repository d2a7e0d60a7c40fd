"""What a packing policy is."""

from collections.abc import Sequence
from typing import Protocol

from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.node_state import NodeState


class Policy(Protocol):
    """Serves one fleet. It is asked only about nodes and cards that fit."""

    def observe(self, demand: Demand) -> None:
        """Called once for each pod or claim that arrives, before it is placed."""

    def costs(self, fleet: Fleet, demand: Demand, rows: Ints) -> Floats:
        """The harm of placing the demand on each of `rows`, roughly in cards. Lowest wins."""

    def choose_cards(
        self, fleet: Fleet, node: NodeState, demand: Demand, choices: Sequence[Sequence[int]]
    ) -> Sequence[int]:
        """The positions of the requested number of cards, all from one of `choices`."""


def cheapest_cards(
    choices: Sequence[Sequence[int]], count: int, costs: Sequence[float]
) -> Sequence[int]:
    """The `count` cards of one choice that cost least together. `costs` is by position."""
    cost = costs.__getitem__
    return min(
        (sorted(choice, key=cost)[:count] for choice in choices),
        key=lambda cards: sum(map(cost, cards)),
    )

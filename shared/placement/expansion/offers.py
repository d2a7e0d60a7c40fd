"""The nodes that can be had, and how many of them."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.plan import Member

# Three nodes at 0.80 are within a budget of 2.40, though not in floating point.
_ROUNDING = 1e-9


class Offer(NamedTuple):
    key: str
    machine: Machine
    """What such a node would be. Its name is a placeholder."""
    daemons: tuple[Holder, ...]
    cost_per_hour: float

    @property
    def price(self) -> float:
        """The cost, made safe to divide by."""
        return max(self.cost_per_hour, _ROUNDING)


class PoolLimits(NamedTuple):
    """Nodes on their way count as there already."""

    more_nodes: int
    more_cost: float
    missing_nodes: int
    warm_cards: int
    """Whole free cards to keep once the waiting pods are placed."""


class Bought(NamedTuple):
    offer: Offer
    pods: list[Member]
    """Empty for minimum or warm capacity."""


class Purchase(NamedTuple):
    nodes: list[Bought]
    unserved: dict[str, str]
    """By pod UID: why no node is bought for it."""


class Supply(NamedTuple):
    account_of: Callable[[Offer], str]
    left: Mapping[str, tuple[int, float]]
    """By account: nodes, and cost an hour."""

    def most(self, offer: Offer) -> int:
        nodes, cost = self.left.get(self.account_of(offer), (0, 0.0))
        if offer.cost_per_hour:
            return int(max(0, min(nodes, (cost + _ROUNDING) / offer.cost_per_hour)))
        return max(0, nodes)

    def less(self, offer: Offer, count: int = 1) -> "Supply":
        account = self.account_of(offer)
        nodes, cost = self.left[account]
        after = nodes - count, cost - count * offer.cost_per_hour
        return Supply(self.account_of, {**self.left, account: after})


def for_sale(offers: Sequence[Offer], limits: Mapping[str, PoolLimits]) -> Supply:
    left = {pool: (limit.more_nodes, limit.more_cost) for pool, limit in limits.items()}
    # An offer that is only on its way has no account.
    pools = {offer.key: offer.machine.pool for offer in offers}
    return Supply(lambda offer: pools.get(offer.key, ""), left)


def paid_for(coming: Sequence[Offer]) -> Supply:
    counts = Counter(offer.key for offer in coming)
    return Supply(lambda offer: offer.key, {key: (n, math.inf) for key, n in counts.items()})

"""Whether a node can be given up without the need to buy another."""

from collections.abc import Mapping, Sequence

from gpuweave.shared.placement.expansion.reserve import warm_cards_left
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.plan import Member, make_plan
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.trial import Trial

__all__ = ["plan_drain", "warm_cards_left"]


def plan_drain(
    fleet: Fleet, node: str, members: Sequence[Member], warm_cards: Mapping[str, int] | None = None
) -> bool:
    """Whether these pods of the node all fit elsewhere, card by card.

    With `warm_cards`, by pool, the move must also cost no pool a free card that it has to keep.
    """
    keep = {pool: min(n, warm_cards_left(fleet, pool)) for pool, n in (warm_cards or {}).items()}
    policies = PoolPolicies()
    for member in members:
        policies.observe(member.demand)
    was_closed = node in fleet.nodes and fleet.nodes[node].closed
    fleet.set_closed(node, True)
    try:
        with Trial(fleet) as trial:
            trial.remove(member.pod.metadata.uid for member in members)
            plan = make_plan(fleet, members, len(members), policies)
            for holder in plan.holders:
                trial.add(holder)
            return not plan.missed and all(
                warm_cards_left(fleet, pool) >= cards for pool, cards in keep.items()
            )
    finally:
        fleet.set_closed(node, was_closed)

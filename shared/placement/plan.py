"""Places several pods as one: a gang, or a single pod for which room must be made."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.blockers import Blocker, blocker_of
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder, pod_holder
from gpuweave.shared.placement.packing.policy import Policy
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.preemption.options import Clearing
from gpuweave.shared.placement.preemption.search import VictimSearch
from gpuweave.shared.placement.trial import Trial


class Member(NamedTuple):
    pod: Pod
    demand: Demand


class Plan(NamedTuple):
    holders: list[Holder]
    awaited: list[Holder]
    """They must leave before the plan can be carried out."""
    missed: list[Member]
    blocker: Blocker | None
    """None if enough members have a place."""


_Victims = Callable[[Demand], list[Holder] | None]


def holder_for(fleet: Fleet, member: Member, policy: Policy) -> Holder | None:
    placement = place(fleet, member.demand, policy)
    if placement is None:
        return None
    return pod_holder(member.pod, placement.node, placement.slices, placement.volumes)


def make_plan(
    fleet: Fleet,
    members: Sequence[Member],
    needed: int,
    policies: PoolPolicies,
    clearing: Clearing | None = None,
) -> Plan:
    """Places as many as fit. With `clearing`, it makes room for `needed`, and for no more."""
    ordered = sorted(members, key=_size, reverse=True) if len(members) > 1 else members
    if clearing is not None:
        return _plan_with_room_made(fleet, ordered, needed, policies, clearing)
    plan = _attempt(fleet, ordered, needed, policies)
    if plan.blocker is not None and len(set(map(_size, members))) > 1:
        # A policy keeps room for pods to come, and that can split the room which this gang needs.
        # And where some members may be left out, those had better be the large ones.
        orders = [ordered, ordered[::-1]] if len(members) > needed else [ordered]
        tight = (_attempt(fleet, order, needed, policies.by_name["best-fit"]) for order in orders)
        return max(plan, *tight, key=lambda attempt: len(attempt.holders))
    return plan


def _plan_with_room_made(
    fleet: Fleet, members: Sequence[Member], needed: int, policy: Policy, clearing: Clearing
) -> Plan:
    search = VictimSearch(fleet, clearing)
    batches: list[list[Holder]] = []
    in_vain: set[Demand] = set()

    def victims_for(demand: Demand) -> list[Holder] | None:
        # Members mostly differ only in their labels, and a search in vain is the dearest kind.
        alike = demand if demand.relations else replace(demand, labels=())
        victims = None if alike in in_vain else search.take(demand)
        if victims is None:
            in_vain.add(alike)
        else:
            batches.append(victims)
        return victims

    plan = _attempt(fleet, members, needed, policy, victims_for)
    if plan.blocker is None and len(batches) > 1:
        # A later victim, such as a whole gang, may free enough for the earlier ones to stay.
        fewer = _attempt(
            fleet, members, needed, policy, lambda _: batches.pop() if batches else None
        )
        if fewer.blocker is None and len(fewer.awaited) < len(plan.awaited):
            return fewer
    return plan


def _size(member: Member) -> tuple[object, ...]:
    """Sorts the hardest to place highest."""
    demand = member.demand
    constrained = bool(demand.node_selector or demand.node_affinity)
    if (gpu := demand.gpu) is None:
        return constrained, False, 0, 0, 0, 0, demand.resources
    amounts = gpu.count, gpu.share_milli, gpu.vram_mib, gpu.gflops
    return constrained, bool(gpu.models), *amounts, demand.resources


def _attempt(
    fleet: Fleet,
    members: Sequence[Member],
    needed: int,
    policy: Policy,
    victims_for: _Victims | None = None,
) -> Plan:
    holders: list[Holder] = []
    with Trial(fleet) as trial:

        def settle(member: Member, make_room: _Victims | None) -> bool:
            holder = holder_for(fleet, member, policy)
            if holder is None and make_room is not None:
                victims = make_room(member.demand) or []
                trial.remove(victim.id for victim in victims)
                holder = holder_for(fleet, member, policy) if victims else None
            if holder is not None:
                holders.append(holder)
                # A member is pinned, so that the next does not make room at its expense.
                trial.add(replace(holder, pinned=True))
            return holder is not None

        missed = list(members)
        for make_room in (None, victims_for) if victims_for else (None,):
            while missed:
                before = len(missed)
                missed = [
                    member
                    for member in missed
                    if (make_room and len(holders) >= needed) or not settle(member, make_room)
                ]
                # One that wants to be near another member may fit now that the other has a place.
                if len(missed) == before or not any(m.demand.relations for m in missed):
                    break
        blocker = None
        if len(holders) < needed:
            blocker = max(blocker_of(fleet, member.demand) for member in missed)
        return Plan(holders, trial.removed, missed, blocker)

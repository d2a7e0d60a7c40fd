"""What would become of pods that have not been submitted."""

import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.gang import GangKey, gang_of
from gpuweave.shared.api.gpu_messages import ExplainReply
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.gangs import gang_state
from gpuweave.shared.placement.plan import Member, make_plan
from gpuweave.shared.placement.preemption.options import Eviction
from gpuweave.shared.placement.report import Reporter


def forecast(reporter: Reporter, pods: Sequence[tuple[Pod, int]]) -> list[ExplainReply]:
    """For each pod and its number of replicas, in order. Each counts what those before it take."""
    members = [_copies(pod, replicas) for pod, replicas in pods]
    gangs: dict[GangKey, list[Member]] = {}
    for member in itertools.chain(*members):
        if key := gang_of(member.pod.metadata):
            gangs.setdefault(key, []).append(member)
            reporter.fleet.facts.gang_members.setdefault(key, {})[member.pod.metadata.uid] = (
                member.pod
            )
    by_gang: dict[GangKey, ExplainReply] = {}
    reports = []
    for (pod, _), copies in zip(pods, members, strict=True):
        if not copies:
            reports.append(reporter.pod(pod))
        elif key := gang_of(pod.metadata):
            by_gang[key] = by_gang.get(key) or _gang(reporter, key, gangs[key])
            reports.append(by_gang[key])
        else:
            reports.append(_replicas(reporter, copies))
    return reports


def _copies(pod: Pod, replicas: int) -> list[Member]:
    """None of a pod that we would not place."""
    if pod.spec.scheduler_name != names.SCHEDULER or pod.spec.scheduling_gates:
        return []
    demand, metadata = demand_of(pod), pod.metadata
    # A dry run's slot and port are only samples.
    demand = replace(demand, tokens=())
    return [
        Member(replace(pod, metadata=replace(metadata, uid=f"{metadata.uid}-{n}")), demand)
        for n in range(replicas)
    ]


def _gang(reporter: Reporter, key: GangKey, members: list[Member]) -> ExplainReply:
    report = reporter.pod(members[0].pod)
    needed = gang_state(reporter.fleet, key).needed
    if needed is None or needed > len(members):
        return report
    plan = make_plan(reporter.fleet, members, needed, reporter.policies)
    if plan.blocker is not None:
        return _with_victims(report, _victims(reporter, members, needed))
    for holder in plan.holders:
        reporter.fleet.add(holder)
    return report


def _replicas(reporter: Reporter, members: list[Member]) -> ExplainReply:
    count = len(members)
    for member in members:
        reporter.policies.observe(member.demand)
    plan = make_plan(reporter.fleet, members, count, reporter.policies)
    report = reporter.next_member(plan) if plan.missed else reporter.demand(members[0].demand)
    for holder in plan.holders:
        reporter.fleet.add(holder)
    if not plan.missed:
        nodes = sorted({holder.node for holder in plan.holders})
        where = ", ".join(nodes) if len(nodes) <= 3 else f"{len(nodes)} nodes"
        fits = "It fits" if count == 1 else f"All {count} replicas fit"
        return replace(report, summary=f"{fits}, for instance on {where}. {report.summary}")
    if count > 1:
        summary = f"{len(plan.holders)} of {count} replicas fit. For the next, {report.summary}"
        report = replace(report, summary=summary)
    return _with_victims(report, _victims(reporter, plan.missed, len(plan.missed), singly=True))


def _victims(reporter: Reporter, members: list[Member], needed: int, singly: bool = False) -> int:
    if not all(member.demand.preempts for member in members):
        return 0
    priority = min(member.demand.priority for member in members)
    eviction = Eviction(reporter.fleet, priority, gang_of(members[0].pod.metadata))
    plan = make_plan(reporter.fleet, members, needed, reporter.policies, eviction)
    return (
        sum(not holder.leaving for holder in plan.awaited) if singly or plan.blocker is None else 0
    )


def _with_victims(report: ExplainReply, victims: int) -> ExplainReply:
    if not victims:
        return report
    summary = f"{report.summary} It would preempt {victims} of the pods of lower priority."
    return replace(report, summary=summary)

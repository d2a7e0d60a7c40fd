"""What would become of pods that have not been submitted."""

from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.gpu_messages import ExplainReply, State
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.plan import Member, make_plan
from gpuweave.shared.placement.preemption.options import Eviction
from gpuweave.shared.placement.report import Reporter


def forecast(reporter: Reporter, pod: Pod, replicas: int) -> ExplainReply:
    """Adds the replicas that fit to the fleet, so that the next forecast counts them."""
    fleet = reporter.fleet
    if pod.spec.scheduler_name != names.SCHEDULER or pod.spec.scheduling_gates:
        return reporter.pod(pod)
    demand = demand_of(pod)
    members = [
        Member(replace(pod, metadata=replace(pod.metadata, uid=f"{pod.metadata.uid}-{n}")), demand)
        for n in range(replicas)
    ]
    for _ in members:
        reporter.policies.observe(demand)
    plan = make_plan(fleet, members, replicas, reporter.policies)
    if plan.blocker is None:
        report = reporter.demand(demand)
        nodes = sorted({holder.node for holder in plan.holders})
        where = ", ".join(nodes) if len(nodes) <= 3 else f"{len(nodes)} nodes"
        fits = "It fits" if replicas == 1 else f"All {replicas} replicas fit"
        report = replace(report, summary=f"{fits}, for instance on {where}. {report.summary}")
    else:
        report = reporter.next_member(plan)
        summary = report.summary
        if replicas > 1:
            summary = f"{len(plan.holders)} of {replicas} replicas fit. For the next, {summary}"
        if demand.preempts:
            eviction = Eviction(fleet, demand.priority)
            forced = make_plan(fleet, members, replicas, reporter.policies, eviction)
            victims = sum(not holder.leaving for holder in forced.awaited)
            if forced.blocker is None and victims:
                summary += f" It would preempt {victims} of the pods of lower priority."
        report = replace(report, state=State.WAITING, summary=summary)
    for holder in plan.holders:
        fleet.add(holder)
    return report

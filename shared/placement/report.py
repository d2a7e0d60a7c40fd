"""The answer to "why is my pod waiting?", for its condition, the bus and the CLI alike."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.gang import gang_of
from gpuweave.shared.api.gpu_messages import ExplainReply, State
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.placement.allowance import excesses_by_kind, within_quota
from gpuweave.shared.placement.blockers import quota_in_the_way
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand, demand_of
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.gangs import Gang, gang_state
from gpuweave.shared.placement.holder import Holder, bound_holder, reservation_id
from gpuweave.shared.placement.plan import Member, Plan, make_plan
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.preemption.options import Eviction, priority_floor
from gpuweave.shared.placement.preemption.search import VictimSearch
from gpuweave.shared.placement.trial import Trial


class Reporter(NamedTuple):
    """Each report lists `limit` nodes from `start`."""

    fleet: Fleet
    policies: PoolPolicies
    start: int = 0
    limit: int = 0

    def demand(self, demand: Demand) -> ExplainReply:
        explanation = Explanation(self.fleet, demand)
        stop = self.start + self.limit
        report = ExplainReply(
            state=State.FITS if explanation.fitting else State.WAITING,
            reason=None if explanation.fitting else Reason.UNSCHEDULABLE,
            summary=explanation.summary(),
            never_fits=explanation.never_fits,
            node_count=explanation.nodes,
            nodes=explanation.verdicts(self.start, stop),
            next=str(stop) if stop < explanation.nodes else "",
        )
        if excesses := self._quota_excesses(demand, room_exists=bool(explanation.fitting)):
            summary = f"It is over quota. {'; '.join(excesses)}."
            return replace(report, state=State.WAITING, reason=Reason.QUOTA, summary=summary)
        return report

    def _quota_excesses(self, demand: Demand, room_exists: bool) -> list[str]:
        """Also where the only room is on cards that are too large for what is left of a quota."""
        by_kind = excesses_by_kind(self.fleet, demand)
        allowed = within_quota(self.fleet, demand)
        if by_kind and room_exists and not (allowed and fitting_nodes(self.fleet, allowed).any()):
            return next(iter(by_kind.values()))
        return quota_in_the_way(self.fleet, demand)

    def pod(self, pod: Pod) -> ExplainReply:
        if settled := _not_waiting(self.fleet, pod):
            return settled
        try:
            demand = demand_of(pod)
        except ValueError as error:
            return ExplainReply(State.INVALID, str(error), Reason.INVALID)
        if gates := ", ".join(gate.name for gate in pod.spec.scheduling_gates):
            report = self.demand(demand)
            summary = f"Held by the scheduling gates {gates}. Without them, {report.summary}"
            return replace(report, state=State.GATED, reason=None, summary=summary)
        key = gang_of(pod.metadata)
        gang = gang_state(self.fleet, key) if key else None
        with Trial(self.fleet) as trial:
            # Room that is kept for the pod is not in its way.
            trial.remove(reservation_id(p.metadata.uid) for p in (gang.waiting if gang else [pod]))
            if gang and gang.needed != 0:
                return self._gang(gang, demand)
            report = self.demand(demand)
            if report.reason is Reason.UNSCHEDULABLE and self._only_budgets_bar_preemption(demand):
                summary = f"{report.summary} Disruption budgets keep it from preempting."
                return replace(report, summary=summary)
            return report

    def _only_budgets_bar_preemption(self, demand: Demand) -> bool:
        fleet = self.fleet
        if not (
            fleet.facts.budgets and demand.preempts and demand.priority > priority_floor(fleet)
        ):
            return False

        def could(within_budgets: bool) -> bool:
            eviction = Eviction(fleet, demand.priority, within_budgets=within_budgets)
            return VictimSearch(fleet, eviction).take(demand) is not None

        return not could(True) and could(False)

    def next_member(self, plan: Plan) -> ExplainReply:
        """Why the first member that a plan missed does not fit beside the others."""
        with Trial(self.fleet) as trial:
            for holder in plan.holders:
                trial.add(holder)
            return self.demand(plan.missed[0].demand)

    def _gang(self, gang: Gang, demand: Demand) -> ExplainReply:
        name, members = gang.key.name, _members(gang.waiting)
        if gang.needed is None:
            version = gang.key.pod_groups.api_version if gang.key.pod_groups else ""
            summary = f"The PodGroup {name} ({version}) does not exist. Create it, with minMember."
            report = self.demand(demand)
        elif len(members) < gang.needed:
            report = self.demand(demand)
            summary = (
                f"Gang {name} has {gang.present + len(members)} of the {gang.size} members that "
                "must bind together. Create or ungate the rest."
            )
        else:
            plan = make_plan(self.fleet, members, gang.needed, self.policies)
            fit = gang.present + len(plan.holders)
            summary = f"Gang {name} needs {gang.size} members to bind together, and {fit} fit."
            if plan.blocker is None:
                return replace(self.demand(demand), state=State.FITS, reason=None, summary=summary)
            report = self.next_member(plan)
            summary += f" For {plan.missed[0].pod.metadata.name}, {report.summary}"
            if not report.never_fits and _outgrows(self.fleet, members, gang.needed):
                summary += " The gang can never fit these nodes, even when they are empty."
                report = replace(report, never_fits=True)
        return replace(report, state=State.WAITING, reason=Reason.GANG, summary=summary)


class _Emptied:
    """The same machines, with no holders."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self.policies, self.version = Fleet(), PoolPolicies(), 0

    def add(self, holder: Holder, row: int) -> None:
        """It has no holders."""

    remove = add


def _outgrows(fleet: Fleet, members: Sequence[Member], needed: int) -> bool:
    # These may depend on the pods and volumes that are there, which an empty fleet lacks.
    if any(m.demand.relations or m.demand.volumes or m.demand.draws for m in members):
        return False
    emptied = fleet.index(_Emptied)
    if emptied.version != fleet.machines_version:
        emptied.version = fleet.machines_version
        for name in {*emptied.fleet.nodes, *fleet.nodes}:
            machine = fleet.nodes[name].machine if name in fleet.nodes else None
            emptied.fleet.set_machine(
                name, machine and replace(machine, ready=True, cordoned=False)
            )
    return make_plan(emptied.fleet, members, needed, emptied.policies).blocker is not None


def _members(pods: Sequence[Pod]) -> list[Member]:
    members = []
    for pod in sorted(pods, key=lambda pod: pod.metadata.name):
        with suppress(ValueError):
            members.append(Member(pod, demand_of(pod)))
    return members


def _not_waiting(fleet: Fleet, pod: Pod) -> ExplainReply | None:
    spec = pod.spec
    if pod.finished:
        return ExplainReply(
            state=State.ENDED, summary=f"It is {pod.status.phase}: it holds nothing."
        )
    if spec.scheduler_name != names.SCHEDULER:
        summary = (
            f"Its scheduler is {spec.scheduler_name}, not gpuweave. To share a GPU, create it "
            f"with an annotation such as {names.PREFIX}share."
        )
        return ExplainReply(state=State.NOT_OURS, summary=summary)
    if spec.node_name:
        cards = "".join(
            f" It holds {part.vram_mib} MiB and {part.compute_milli / 10:g}% of the compute "
            f"of {part.uuid}."
            for part in bound_holder(pod).slices
        )
        return ExplainReply(state=State.BOUND, summary=f"It is bound to {spec.node_name}.{cards}")
    if pod.metadata.deletion_timestamp:
        return ExplainReply(state=State.ENDED, summary="It is being deleted.")
    if holder := fleet.holders.get(pod.metadata.uid):
        when = ", once its volumes are ready" if holder.volume_choices else ""
        return ExplainReply(state=State.FITS, summary=f"It is being bound to {holder.node}{when}.")
    return None

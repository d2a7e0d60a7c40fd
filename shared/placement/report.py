"""The answer to "why is my pod waiting?", for the bus and the CLI alike."""

from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.gpu_messages import ExplainReply, State
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.placement.demand import Demand, demand_of
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import bound_holder


def report_demand(fleet: Fleet, demand: Demand, start: int, limit: int) -> ExplainReply:
    explanation = Explanation(fleet, demand)
    stop = start + limit
    return ExplainReply(
        state=State.FITS if explanation.fitting else State.WAITING,
        summary=explanation.summary(),
        never_fits=explanation.never_fits,
        node_count=explanation.nodes,
        nodes=explanation.verdicts(start, stop),
        next=str(stop) if stop < explanation.nodes else "",
    )


def report_pod(fleet: Fleet, pod: Pod, start: int, limit: int) -> ExplainReply:
    if settled := _not_waiting(fleet, pod):
        return settled
    try:
        report = report_demand(fleet, demand_of(pod), start, limit)
    except ValueError as error:
        return ExplainReply(state=State.INVALID, summary=str(error))
    if gates := ", ".join(gate.name for gate in pod.spec.scheduling_gates):
        summary = f"Held by the scheduling gates {gates}. Without them, {report.summary}"
        return replace(report, state=State.GATED, summary=summary)
    condition = pod.status.condition("PodScheduled")
    if report.state is State.FITS and condition and condition.reason == Reason.BIND_FAILED:
        return replace(report, state=State.WAITING, summary=f"{report.summary} {condition.message}")
    return report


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
        return ExplainReply(state=State.FITS, summary=f"It is being bound to {holder.node}.")
    return None

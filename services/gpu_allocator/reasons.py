"""Why a pod waits, with what only the leader knows: kept room and failed binds."""

from msgspec.structs import replace

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.reservations import Reservations
from gpuweave.shared.api.gpu_messages import ExplainReply, State
from gpuweave.shared.api.reasons import Reason


def with_leaders_view(
    report: ExplainReply, uid: str, backlog: Backlog, reservations: Reservations
) -> ExplainReply:
    if report.state is State.FITS and uid in backlog.bind_failures:
        failure = backlog.bind_failures[uid]
        return replace(report, state=State.WAITING, reason=Reason.BIND_FAILED, summary=failure)
    if report.state is State.WAITING:
        return replace(report, summary=reservations.note(uid)[0] + report.summary)
    return report

"""Who holds part of a card, and to whom that is charged."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from gpuweave.shared.api import names
from gpuweave.shared.api.egpu import Egpu
from gpuweave.shared.api.gpu_messages import Grant, HolderKind
from gpuweave.shared.api.grant import Slice, decode_grant
from gpuweave.shared.api.meta import Condition, KubeObject, ObjectMeta, Record
from gpuweave.shared.api.request import decode_requests
from gpuweave.shared.requests.keys import QOS, spell_own

_LONGEST_CRON_RUN_MINUTES = 30 * 24 * 60

HoldingKey = tuple[HolderKind, str, str]


class _Placement(Record, frozen=True):
    node_name: str = ""


class _Status(Record, frozen=True):
    conditions: tuple[Condition, ...] = ()


class BoundPod(KubeObject, frozen=True):
    spec: _Placement = _Placement()
    status: _Status = _Status()


class Holding(NamedTuple):
    kind: HolderKind
    namespace: str
    name: str
    node: str
    slices: tuple[Slice, ...]
    workload: str
    qos: str = ""
    egpu: str = ""
    """The EGPU from which a pod draws."""
    bound_at: float | None = None
    """In seconds since 1970. A claim does not tell."""

    @property
    def key(self) -> HoldingKey:
        return self.kind, self.namespace, self.name


def pod_holding(pod: BoundPod | None) -> Holding | None:
    if pod is None:
        return None
    metadata, annotations = pod.metadata, pod.metadata.annotations
    try:
        slices = decode_grant(annotations[names.ALLOCATION])
        egpu = decode_requests(annotations[names.REQUEST])[0].egpu
    except (KeyError, ValueError):
        return None
    # Admission records the level here, whatever the dialect, and it cannot be edited.
    qos = annotations.get(spell_own(QOS), "").strip().lower()
    bound_at = _true_since(pod.status.conditions, "PodScheduled")
    node, workload = pod.spec.node_name, workload_of(metadata)
    return Holding(
        "pod", metadata.namespace, metadata.name, node, slices, workload, qos, egpu, bound_at
    )


def egpu_holding(egpu: Egpu | None) -> Holding | None:
    if not (egpu and egpu.status and egpu.status.gpus):
        return None
    namespace, name = egpu.metadata.namespace, egpu.metadata.name
    node, bound_at = egpu.spec.node_name, _true_since(egpu.status.conditions, "Ready")
    return Holding(
        "egpu", namespace, name, node, egpu.status.gpus, f"EGPU/{name}", bound_at=bound_at
    )


def claim_holding(grant: Grant) -> Holding:
    workload = f"Claim/{grant.name}"
    return Holding("claim", grant.namespace, grant.name, grant.node, grant.gpus, workload)


def workload_of(pod: ObjectMeta) -> str:
    """The top owner, read from the names that Deployments and CronJobs give what they create."""
    owner = pod.controller
    if owner is None:
        return f"Pod/{pod.name}"
    parent, _, suffix = owner.name.rpartition("-")
    if owner.kind == "ReplicaSet" and suffix == pod.labels.get("pod-template-hash"):
        return f"Deployment/{parent}"
    if owner.kind == "Job" and _is_scheduled_minute(suffix, pod.creation_timestamp):
        return f"CronJob/{parent}"
    return f"{owner.kind}/{owner.name}"


def _true_since(conditions: Iterable[Condition], type_: str) -> float | None:
    times = (c.last_transition_time for c in conditions if (c.type, c.status) == (type_, "True"))
    return datetime.fromisoformat(time).timestamp() if (time := next(times, None)) else None


def _is_scheduled_minute(suffix: str, created: str | None) -> bool:
    if not (created and len(suffix) == len("29980000") and suffix.isdecimal()):
        return False
    late = datetime.fromisoformat(created).timestamp() / 60 - int(suffix)
    return -1 <= late <= _LONGEST_CRON_RUN_MINUTES

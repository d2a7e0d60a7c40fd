"""Who holds part of a card, and to whom that is charged."""

from datetime import datetime
from typing import NamedTuple

from gpuweave.shared.api import names
from gpuweave.shared.api.egpu import Egpu
from gpuweave.shared.api.gpu_messages import Grant, HolderKind
from gpuweave.shared.api.grant import Slice, decode_grant
from gpuweave.shared.api.meta import KubeObject, ObjectMeta, Record
from gpuweave.shared.api.request import decode_requests
from gpuweave.shared.requests.keys import QOS

_QOS_KEYS = (f"{names.PREFIX}{QOS}", f"tensor-fusion.ai/{QOS}")
_LONGEST_CRON_RUN_MINUTES = 30 * 24 * 60

HoldingKey = tuple[HolderKind, str, str]


class _Placement(Record, frozen=True):
    node_name: str = ""


class BoundPod(KubeObject, frozen=True):
    spec: _Placement = _Placement()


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
    qos = next((annotations[key] for key in _QOS_KEYS if key in annotations), "").strip().lower()
    node, workload = pod.spec.node_name, workload_of(metadata)
    return Holding("pod", metadata.namespace, metadata.name, node, slices, workload, qos, egpu)


def egpu_holding(egpu: Egpu | None) -> Holding | None:
    if not (egpu and egpu.status and egpu.status.gpus):
        return None
    namespace, name = egpu.metadata.namespace, egpu.metadata.name
    return Holding("egpu", namespace, name, egpu.spec.node_name, egpu.status.gpus, f"EGPU/{name}")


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


def _is_scheduled_minute(suffix: str, created: str | None) -> bool:
    if not (created and len(suffix) == len("29980000") and suffix.isdecimal()):
        return False
    late = datetime.fromisoformat(created).timestamp() / 60 - int(suffix)
    return -1 <= late <= _LONGEST_CRON_RUN_MINUTES

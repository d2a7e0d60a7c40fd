"""Worker pods: what we read of one, and the manifest of a new one."""

import hashlib
from collections.abc import Container, Iterator
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

import msgspec

from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Condition, KubeObject, ObjectMeta, OwnerReference, Record
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.api.workload import (
    CLIENT_REQUEST,
    DEFAULT_PORT,
    OWNER_LABEL,
    PORT_LABEL,
    REVISION_LABEL,
    PodTemplate,
    RemoteWorker,
    TemplateMeta,
)
from gpuweave.shared.requests.keys import QOS, spell_own

# With the suffix, a name still fits a host name.
_LONGEST_STEM = 48


class _Status(Record, frozen=True):
    phase: str = ""
    message: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    conditions: tuple[Condition, ...] = ()


class Member(KubeObject, frozen=True):
    """A worker's or a client's pod."""

    status: _Status = _Status()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def live(self) -> bool:
        return not (self.finished or self.metadata.deletion_timestamp)

    @property
    def ready(self) -> bool:
        return bool(self.live and self.status.pod_ip and self._condition("Ready", "True"))

    @property
    def obstacle(self) -> str | None:
        """Why the scheduler cannot place it."""
        unplaced = self._condition("PodScheduled", "False")
        return (unplaced.message or unplaced.reason) if unplaced else None

    @property
    def waits_for_gang(self) -> bool:
        unplaced = self._condition("PodScheduled", "False")
        return unplaced is not None and unplaced.reason == Reason.GANG

    @property
    def ready_since(self) -> float:
        """In seconds since 1970, or 0 if its status does not tell."""
        ready = self._condition("Ready", "True")
        time = ready.last_transition_time if ready else None
        return datetime.fromisoformat(time).timestamp() if time else 0

    @property
    def revision(self) -> str:
        return self.metadata.labels.get(REVISION_LABEL, "")

    @property
    def owner_uid(self) -> str:
        """Empty for a pod that was orphaned or relabelled."""
        owner = self.metadata.controller
        return owner.uid if owner and owner.uid == self.metadata.labels.get(OWNER_LABEL) else ""

    @property
    def address(self) -> str:
        ip, port = self.status.pod_ip, self.metadata.labels.get(PORT_LABEL, DEFAULT_PORT)
        return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"

    def _condition(self, type_: str, status: str) -> Condition | None:
        matching = (c for c in self.status.conditions if (c.type, c.status) == (type_, status))
        return next(matching, None)


class Blueprint(NamedTuple):
    template: PodTemplate
    port: int

    @property
    def revision(self) -> str:
        return _digest(msgspec.json.encode(self, order="sorted"), 10)

    def manifest(self, kind: str, owner: ObjectMeta, name: str) -> dict[str, Any]:
        written = self.template.metadata
        ours = {OWNER_LABEL: owner.uid, REVISION_LABEL: self.revision, PORT_LABEL: str(self.port)}
        metadata = ObjectMeta(
            name=name,
            labels=written.labels | ours,
            annotations=written.annotations,
            owner_references=(
                OwnerReference(kind, owner.name, owner.uid, True, names.API_VERSION),
            ),
        )
        return {"metadata": metadata, "spec": self.template.spec}


def remote_blueprint(remote: RemoteWorker, image: str) -> Blueprint:
    asks = {CLIENT_REQUEST: remote.request, names.POOL: remote.pool, spell_own(QOS): remote.qos}
    container = {
        "name": "worker",
        "image": image,
        "ports": [{"containerPort": DEFAULT_PORT}],
        "readinessProbe": {"tcpSocket": {"port": DEFAULT_PORT}, "periodSeconds": 2},
    }
    spec = {"containers": [container], "automountServiceAccountToken": False}
    metadata = TemplateMeta(annotations={key: value for key, value in asks.items() if value})
    return Blueprint(PodTemplate(spec, metadata), DEFAULT_PORT)


def free_names(owner: ObjectMeta, revision: str, taken: Container[str]) -> Iterator[str]:
    """Always the same, so that a create whose answer was lost is not made twice."""
    stem = owner.name[:_LONGEST_STEM].rstrip(".-")
    prefix = f"{stem}-{_digest(f'{owner.uid}/{revision}'.encode(), 8)}"
    return (name for index in count() if (name := f"{prefix}-{index}") not in taken)


def _digest(data: bytes, length: int) -> str:
    return hashlib.sha256(data).hexdigest()[:length]

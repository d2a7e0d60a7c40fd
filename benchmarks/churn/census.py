"""The pods as the API server has them, so that a call with no reply leaves nothing unknown."""

import time
from typing import Literal

from gpuweave.shared.api import names
from gpuweave.shared.api.meta import KubeObject, Record
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer

Stage = Literal["waiting", "bound", "over"]


class _Spec(Record, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""


class _Status(Record, frozen=True):
    phase: str = ""


class SeenPod(KubeObject, frozen=True):
    spec: _Spec
    status: _Status = _Status()

    @property
    def stage(self) -> Stage:
        """A pod that a rollout left to the cluster's own scheduler is over too."""
        if (
            self.metadata.deletion_timestamp
            or self.status.phase in ("Succeeded", "Failed")
            or self.spec.scheduler_name != names.SCHEDULER
        ):
            return "over"
        return "bound" if self.spec.node_name else "waiting"

    @property
    def gang(self) -> str | None:
        return self.metadata.annotations.get(f"{names.PREFIX}gang")


class Census:
    def __init__(self, kube: Kube) -> None:
        self.informer = Informer(kube, PODS.path(), SeenPod, self._changed)
        self.pods = self.informer.objects
        self.since: dict[Stage, dict[str, float]] = {"waiting": {}, "bound": {}, "over": {}}
        """When each pod, by key, reached its stage. Oldest first."""
        self.binds = 0

    def _changed(self, old: SeenPod | None, new: SeenPod | None) -> None:
        self.binds += bool(new and new.spec.node_name and not (old and old.spec.node_name))
        if old and new and old.stage == new.stage:
            return
        if old:
            del self.since[old.stage][old.metadata.key]
        if new:
            self.since[new.stage][new.metadata.key] = time.monotonic()

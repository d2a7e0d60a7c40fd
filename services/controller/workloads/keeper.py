"""Keeps each GPUWorkload's workers, and says in its status how they are."""

from collections.abc import Collection, Sequence

from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.services.controller.workloads.crews import Crew, Crews, pause
from gpuweave.services.controller.workloads.pods import Blueprint, Member
from gpuweave.services.controller.workloads.rollout import Step, next_step, peak_ready
from gpuweave.services.controller.workloads.roster import Roster
from gpuweave.shared.api.workload import (
    OWNER_LABEL,
    WORKLOADS,
    GpuWorkload,
    Setback,
    WorkloadStatus,
)
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.conditions import condition
from gpuweave.shared.kube.status import replace_status

KIND = "GPUWorkload"
_READY = "Ready"


class Keeper:
    def __init__(self, kube: Kube, watches: Kube, roster: Roster) -> None:
        self.reconciler = Reconciler(watches, WORKLOADS, GpuWorkload, self._reconcile)
        self._kube = kube
        self._roster = roster
        self._crews = Crews(kube, WORKLOADS, KIND, self.reconciler.requeue)

    async def _reconcile(self, workload: GpuWorkload) -> None:
        meta, spec = workload.metadata, workload.spec
        if meta.deletion_timestamp:
            return
        before = workload.status or WorkloadStatus()
        blueprint = Blueprint(spec.template, spec.port)
        revision = blueprint.revision

        def step_for(workers: Collection[Member]) -> Step:
            peak = peak_ready(workers, revision, before.peak_ready)
            return next_step(workers, spec.replicas, revision, peak, self._roster.clients)

        cached = Crew(meta, self._roster.workers_of(meta), blueprint, before.setback)
        if (crew := await self._crews.tend(cached, step_for)) is None:
            return

        live = [worker for worker in crew.workers if worker.live]
        updated = [worker for worker in live if worker.revision == revision]
        reason, message = _verdict(spec.replicas, live, updated, crew.setback)
        status = WorkloadStatus(
            observed_generation=meta.generation,
            replicas=len(live),
            ready_replicas=sum(worker.ready for worker in live),
            updated_replicas=len(updated),
            peak_ready=peak_ready(live, revision, before.peak_ready),
            selector=f"{OWNER_LABEL}={meta.uid}",
            setback=crew.setback,
            conditions=(condition(before.conditions, _READY, reason == _READY, reason, message),),
        )
        if status != workload.status:
            await replace_status(self._kube, WORKLOADS, meta, status)


def _verdict(
    replicas: int, live: Sequence[Member], updated: Sequence[Member], setback: Setback | None
) -> tuple[str, str]:
    ready = sum(worker.ready for worker in updated)
    progress = f"{ready} of {replicas} workers are up to date and ready"
    if ready == replicas == len(live):
        return _READY, progress
    if setback and len(updated) < replicas and pause(setback):
        return setback.reason, setback.message
    waiting = (worker for worker in updated if worker.obstacle is not None)
    if stuck := min(waiting, key=lambda worker: worker.metadata.name, default=None):
        message = f"the worker {stuck.metadata.name} waits: {stuck.obstacle}"
        serving = [worker for worker in live if worker.ready]
        if len(serving) == 1 and serving[0] not in updated:
            last = serving[0].metadata.name
            message += f". The last ready worker is kept: delete the pod {last} to make room"
        return "Unschedulable", message
    return ("RollingOut" if len(live) > len(updated) else "Scaling"), progress

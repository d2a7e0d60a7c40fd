"""Gives each GPUConnection a ready worker: one of its workload's, or one of its own."""

import math
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpuweave.services.controller.reconciler import Reconciler, delete_as_seen
from gpuweave.services.controller.workloads.crews import Crew, Crews, pause
from gpuweave.services.controller.workloads.pods import Blueprint, Member, remote_blueprint
from gpuweave.services.controller.workloads.rollout import Step
from gpuweave.services.controller.workloads.roster import Roster
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.pool import DEFAULT, GpuPool
from gpuweave.shared.api.workload import (
    CONNECTIONS,
    ConnectionStatus,
    GpuConnection,
    GpuWorkload,
    Setback,
)
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.conditions import condition
from gpuweave.shared.kube.status import replace_status

KIND = "GPUConnection"
_SPREAD_SECONDS = 30


class _Link(NamedTuple):
    reason: str
    message: str
    worker: Member | None = None
    setback: Setback | None = None


class Caches(NamedTuple):
    clients: Mapping[str, Member]
    workloads: Mapping[str, GpuWorkload]
    pools: Mapping[str, GpuPool]


def choose(
    workers: Collection[Member], present: str, revision: str, clients: Mapping[str, int]
) -> Member | None:
    """A client stays while its worker is ready. Of equals, one that a rollout will keep wins."""
    return min(
        (worker for worker in workers if worker.ready),
        key=lambda worker: (
            worker.metadata.name != present,
            clients.get(worker.metadata.key, 0),
            worker.revision != revision,
            worker.metadata.name,
        ),
        default=None,
    )


def wait_for_others(workers: Collection[Member], load: int, sharers: int, now: float) -> float:
    """The seconds for which a ready worker with `load` clients takes no more.

    Clients never move, so the first worker to be ready would otherwise keep them all.
    """
    coming = [worker for worker in workers if worker.live and worker.obstacle is None]
    ready = [worker.ready_since for worker in coming if worker.ready]
    if len(ready) in (0, len(coming)) or load < math.ceil(sharers / len(coming)):
        return 0
    # A node's clock may be ahead of ours.
    age = abs(now - min(ready))
    return max(0, _SPREAD_SECONDS - age)


class Linker:
    def __init__(self, kube: Kube, watches: Kube, roster: Roster, caches: Caches) -> None:
        self.reconciler = Reconciler(watches, CONNECTIONS, GpuConnection, self._reconcile)
        self._kube = kube
        self._roster = roster
        self._caches = caches
        self._crews = Crews(kube, CONNECTIONS, KIND, self.reconciler.requeue)

    async def _reconcile(self, connection: GpuConnection) -> None:
        meta, spec = connection.metadata, connection.spec
        if meta.deletion_timestamp:
            return
        client_is_gone = await self._client_is_gone(meta)
        has_own = (spec.dedicated or spec.remote) and not client_is_gone
        unwanted = () if has_own else self._roster.workers_of(meta)
        if staying := [worker for worker in unwanted if not worker.metadata.deletion_timestamp]:
            # The watch brings us back, whether these go or have changed.
            for worker in staying:
                await delete_as_seen(self._kube, PODS, worker.metadata)
        elif client_is_gone:
            await delete_as_seen(self._kube, CONNECTIONS, meta)
        elif link := await self._own(connection) if has_own else self._shared(connection):
            await self._write(connection, link)

    async def _client_is_gone(self, meta: ObjectMeta) -> bool:
        """A client that is stopping keeps its worker to the end."""
        if (owner := meta.controller) is None or owner.kind != "Pod":
            return False
        client = self._caches.clients.get(f"{meta.namespace}/{owner.name}")
        if client is None or client.metadata.uid != owner.uid:
            client = await self._kube.find(PODS.path(meta.namespace, owner.name), Member)
        return client is None or client.metadata.uid != owner.uid or client.finished

    def _shared(self, connection: GpuConnection) -> _Link:
        if (workload := self._workload(connection)) is None:
            return _no_workload(connection)
        workers = self._roster.workers_of(workload.metadata)
        present = connection.status.worker if connection.status else ""
        worker = choose(
            workers,
            present,
            Blueprint(workload.spec.template, workload.spec.port).revision,
            self._roster.clients,
        )
        if worker is None:
            message = f"the GPUWorkload {workload.metadata.name} has no ready worker"
            return _Link("NoReadyWorker", message)
        if worker.metadata.name != present:
            load = self._roster.clients[worker.metadata.key]
            sharers = self._roster.sharers[workload.metadata.key]
            if seconds := wait_for_others(workers, load, sharers, time.time()):
                self.reconciler.requeue(connection.metadata.key, seconds)
                message = (
                    f"the ready workers have their share: others get {_SPREAD_SECONDS} s to start"
                )
                return _Link("WorkersStarting", message)
        return _connected(worker)

    async def _own(self, connection: GpuConnection) -> _Link | None:
        """None if the connection has changed. A running worker is never replaced for its age."""
        meta = connection.metadata
        workers = self._roster.workers_of(meta)
        blueprint = self._blueprint(connection)
        if isinstance(blueprint, _Link):
            return _link_to_own(workers) or blueprint
        cached = Crew(meta, workers, blueprint, (connection.status or ConnectionStatus()).setback)
        if (crew := await self._crews.tend(cached, _keep_one)) is None:
            return None
        setback = crew.setback
        if link := _link_to_own(crew.workers):
            return link._replace(setback=setback)
        if setback and pause(setback):
            return _Link(setback.reason, setback.message, setback=setback)
        return _Link("Starting", "its worker is not ready", setback=setback)

    def _blueprint(self, connection: GpuConnection) -> Blueprint | _Link:
        """Or why there is none."""
        client = self._caches.clients.get(connection.metadata.key)
        if client and (owner := client.metadata.controller) and owner.kind == KIND:
            # A template that names its own workload would start workers without end.
            return _Link("ClientIsAWorker", "a dedicated worker cannot have a worker of its own")
        if remote := connection.spec.remote:
            pool = self._caches.pools.get(name := remote.pool or DEFAULT)
            if not (pool and pool.spec.worker_image):
                return _Link("NoWorkerImage", f"set spec.workerImage in the GPUPool {name}")
            return remote_blueprint(remote, pool.spec.worker_image)
        workload = self._workload(connection)
        if workload is None or workload.metadata.deletion_timestamp:
            return _no_workload(connection)
        return Blueprint(workload.spec.template, workload.spec.port)

    def _workload(self, connection: GpuConnection) -> GpuWorkload | None:
        key = f"{connection.metadata.namespace}/{connection.spec.workload}"
        return self._caches.workloads.get(key)

    async def _write(self, connection: GpuConnection, link: _Link) -> None:
        meta, before = connection.metadata, connection.status or ConnectionStatus()
        ready = condition(before.conditions, "Ready", bool(link.worker), link.reason, link.message)
        status = ConnectionStatus(
            observed_generation=meta.generation,
            worker=link.worker.metadata.name if link.worker else "",
            address=link.worker.address if link.worker else "",
            setback=link.setback,
            conditions=(ready,),
        )
        if status == before or not await replace_status(self._kube, CONNECTIONS, meta, status):
            return
        if self.reconciler.informer.objects.get(meta.key) is connection:
            self._roster.link(meta, status.worker)
        if status.worker != before.worker:
            await self._crews.report(meta, link.reason, link.message, warn=not link.worker)


def _keep_one(workers: Collection[Member]) -> Step:
    live = sorted((worker for worker in workers if worker.live), key=lambda w: not w.ready)
    return Step(0 if live else 1, live[1:])


def _link_to_own(workers: Collection[Member]) -> _Link | None:
    if worker := next((worker for worker in workers if worker.ready), None):
        return _connected(worker)
    if worker := next((w for w in workers if w.live and w.obstacle is not None), None):
        return _Link("Unschedulable", f"the worker {worker.metadata.name} waits: {worker.obstacle}")
    return None


def _connected(worker: Member) -> _Link:
    return _Link("Connected", f"connected to the worker {worker.metadata.name}", worker)


def _no_workload(connection: GpuConnection) -> _Link:
    name = connection.spec.workload
    return _Link("NoWorkload", f"this namespace has no GPUWorkload named {name!r}: create it")

"""Starts and stops the workers of one owner: a GPUWorkload, or a GPUConnection with its own."""

import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from gpuweave.services.controller.reconciler import delete_as_seen
from gpuweave.services.controller.workloads.pods import Blueprint, Member, free_names
from gpuweave.services.controller.workloads.rollout import Step, set_back
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind, KubeObject, ObjectMeta
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.workload import OWNER_LABEL, Setback
from gpuweave.shared.kube.client import Conflict, Kube, KubeRefusal
from gpuweave.shared.kube.events import EventWriter
from gpuweave.shared.kube.listing import list_all

# Other owners get their turn in between: the new pods bring this one back.
_MOST_STARTS = 20
_LONGEST_MESSAGE = 2000
# A misspelt field is then refused, where it would be dropped.
_STRICT = {"fieldValidation": "Strict"}


class Crew(NamedTuple):
    owner: ObjectMeta
    workers: Collection[Member]
    blueprint: Blueprint
    last_setback: Setback | None

    @property
    def setback(self) -> Setback | None:
        """A new template starts afresh."""
        last = self.last_setback
        return last if last and last.revision == self.blueprint.revision else None

    @property
    def ended(self) -> list[Member]:
        return [w for w in self.workers if w.finished and not w.metadata.deletion_timestamp]

    def has_work(self, step: Step) -> bool:
        return bool(self.ended or step.stop or (step.start and not pause(self.setback)))


def pause(setback: Setback | None) -> float:
    """The seconds until another worker may start."""
    return max(0, setback.retry_at - time.time()) if setback else 0


class Crews:
    def __init__(
        self, kube: Kube, kind: Kind, title: str, requeue: Callable[[str, float], None]
    ) -> None:
        self._kube = kube
        self._requeue = requeue
        self._kind = kind
        self._title = title
        self._events = EventWriter(kube, "controller", "Reconcile", names.API_VERSION, title)

    async def tend(self, crew: Crew, step_for: Callable[[Collection[Member]], Step]) -> Crew | None:
        """Takes a step, if one is due. None if the owner has changed, which a watch will tell."""
        # Read first, so that a pause that ends during this round still brings another.
        paused = pause(crew.setback)
        if crew.has_work(step_for(crew.workers)):
            if (workers := await self._confirm(crew.owner)) is None:
                return None
            crew = crew._replace(workers=workers)
            crew = crew._replace(last_setback=await self._carry_out(crew, step_for(workers)))
        if paused := pause(crew.setback) or paused:
            self._requeue(crew.owner.key, paused)
        return crew

    async def _confirm(self, seen: ObjectMeta) -> list[Member] | None:
        """The owner's workers, past any cache. None if the cache is behind on the owner itself."""
        current = await self._kube.find(self._kind.path(seen.namespace, seen.name), KubeObject)
        if current is None or current.metadata.resource_version != seen.resource_version:
            return None
        query = {"labelSelector": f"{OWNER_LABEL}={seen.uid}"}
        listing = await list_all(self._kube, PODS.path(seen.namespace), Member, query)
        return [worker for worker in listing.items if worker.owner_uid]

    async def _carry_out(self, crew: Crew, step: Step) -> Setback | None:
        """`crew` has confirmed workers. Returns the setback for the owner's status."""
        setback, revision = crew.setback, crew.blueprint.revision
        if ended := [worker for worker in crew.ended if worker.revision == revision]:
            name, status = ended[0].metadata.name, ended[0].status
            message = f"the worker {name} ended: {status.message or status.phase}"
            setback = await self._set_back(crew, setback, "WorkerEnded", message)
        for worker in (*crew.ended, *step.stop):
            await delete_as_seen(self._kube, PODS, worker.metadata)
        if step.stop:
            await self.report(crew.owner, "StoppedWorkers", _listed(step.stop))
        if pause(setback):
            return setback
        free = free_names(crew.owner, revision, {w.metadata.name for w in crew.workers})
        started = []
        try:
            for _ in range(min(step.start, _MOST_STARTS)):
                started.append(await self._start(crew, free))
        except KubeRefusal as refusal:
            setback = await self._set_back(crew, setback, "WorkerRefused", str(refusal))
        if started:
            await self.report(crew.owner, "StartedWorkers", ", ".join(started))
        return setback

    async def report(self, owner: ObjectMeta, reason: str, note: str, warn: bool = False) -> None:
        await self._events.write(owner, reason, note, warning=warn, at=time.time())

    async def _start(self, crew: Crew, free: Iterator[str]) -> str:
        owner = crew.owner
        while True:
            name = next(free)
            manifest = crew.blueprint.manifest(self._title, owner, name)
            try:
                await self._kube.create(PODS.path(owner.namespace), manifest, query=_STRICT)
            except Conflict:
                holder = await self._kube.find(PODS.path(owner.namespace, name), Member)
                if holder is None:
                    raise
                if holder.owner_uid != owner.uid:
                    continue
            return name

    async def _set_back(
        self, crew: Crew, last: Setback | None, reason: str, message: str
    ) -> Setback:
        await self.report(crew.owner, reason, message, warn=True)
        revision = crew.blueprint.revision
        return set_back(last, revision, time.time(), reason, message[:_LONGEST_MESSAGE])


def _listed(workers: Collection[Member]) -> str:
    return ", ".join(worker.metadata.name for worker in workers)

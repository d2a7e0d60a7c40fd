"""A level-triggered loop over one kind of object."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from gpuweave.shared.api.meta import Kind, KubeObject, ObjectMeta
from gpuweave.shared.backoff import Backoff
from gpuweave.shared.kube.client import Conflict, Kube, KubeError, KubeUnreachable, NotFound, Query
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.lease import Leadership

T = TypeVar("T", bound=KubeObject)

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 10.0


class Reconciler(Generic[T]):
    """Looks at each changed object once, as it is by then. One that is refused waits alone.

    `listeners` hear of each change as an informer's handler does, and may requeue elsewhere.
    """

    def __init__(
        self,
        watches: Kube,
        kind: Kind,
        type_: type[T],
        reconcile: Callable[[T], Awaitable[None]],
        query: Query | None = None,
    ) -> None:
        self.informer = Informer(watches, kind.path(), type_, self._changed, query)
        self.listeners: list[Callable[[T | None, T | None], None]] = []
        self._reconcile = reconcile
        self._due: dict[str, None] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._retry_seconds: dict[str, float] = {}
        self._woken = asyncio.Event()

    def requeue(self, key: str, after: float = 0) -> None:
        """Has the object looked at again in `after` seconds, unless there is none."""
        if key not in self.informer.objects:
            return
        if after > 0:
            loop = asyncio.get_running_loop()
            pending = self._timers.get(key)
            if pending is None or pending.when() > loop.time() + after:
                if pending is not None:
                    pending.cancel()
                self._timers[key] = loop.call_later(after, self._ring, key)
        else:
            self._due[key] = None
            self._woken.set()

    async def run(self, leadership: Leadership) -> None:
        backoff = Backoff()
        while True:
            await self._woken.wait()
            self._woken.clear()
            for key in list(self._due):
                await leadership.held()
                self._due.pop(key, None)
                if (item := self.informer.objects.get(key)) is None:
                    continue
                try:
                    await self._reconcile(item)
                    self._retry_seconds.pop(key, None)
                    backoff.reset()
                except KubeError as error:
                    log.warning("cannot reconcile %s, retrying: %s", key, error)
                    if isinstance(error, KubeUnreachable):
                        self.requeue(key)
                        await backoff.wait()
                    elif key in self.informer.objects:
                        self._retry_later(key)
                except Exception:
                    log.exception("cannot reconcile %s", key)
                    if key in self.informer.objects:
                        self._retry_later(key)

    def _retry_later(self, key: str) -> None:
        seconds = self._retry_seconds.get(key, _FIRST_RETRY_SECONDS)
        self._retry_seconds[key] = min(2 * seconds, _LONGEST_RETRY_SECONDS)
        self.requeue(key, seconds)

    def _ring(self, key: str) -> None:
        del self._timers[key]
        self.requeue(key)

    def _changed(self, old: T | None, new: T | None) -> None:
        if new is not None:
            self.requeue(new.metadata.key)
        elif old is not None:
            self._due.pop(old.metadata.key, None)
            self._retry_seconds.pop(old.metadata.key, None)
            if timer := self._timers.pop(old.metadata.key, None):
                timer.cancel()
        for listener in self.listeners:
            listener(old, new)


async def delete_as_seen(kube: Kube, kind: Kind, seen: ObjectMeta) -> None:
    """Does nothing if the object has changed or gone since, which a watch will tell."""
    same = {"uid": seen.uid, "resourceVersion": seen.resource_version}
    with suppress(Conflict, NotFound):
        await kube.delete(kind.path(seen.namespace, seen.name), {"preconditions": same})

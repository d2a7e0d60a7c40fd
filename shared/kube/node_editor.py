"""Keeps some labels or annotations of every Node as a function wants them.

It is level-triggered: a Node is looked at when it changes or is touched, and written only if it
differs. Each write names the version that it was decided on, so it overwrites nobody's edit.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Literal

from gpuweave.shared.api.meta import KubeObject, ObjectMeta
from gpuweave.shared.api.node import NODES
from gpuweave.shared.backoff import Backoff
from gpuweave.shared.kube.client import Conflict, Kube, KubeError, NotFound
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.lease import Leadership

log = logging.getLogger(__name__)

Wanted = Mapping[str, str | None]
"""None for a key that must be absent. Keys that are left out stay as they are."""


class NodeEditor:
    def __init__(
        self,
        kube: Kube,
        leadership: Leadership,
        field: Literal["labels", "annotations"],
        wanted: Callable[[ObjectMeta], Wanted],
        after_write: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0),
    ) -> None:
        self.on_gone: Callable[[str], object] = lambda node: None
        self._kube = kube
        self._leadership = leadership
        self._field = field
        self._wanted = wanted
        self._after_write = after_write
        self._nodes = Informer(kube, NODES.path(), KubeObject, self._node_changed)
        self._due: OrderedDict[str, None] = OrderedDict()
        self._any_due = asyncio.Event()
        self._outdated: dict[str, str] = {}
        """Versions known to be behind. The watch will bring the next one."""

    def touch(self, node: str) -> None:
        """A Node that is not known yet is looked at when it comes."""
        if node in self._nodes.objects:
            self._due[node] = None
            self._any_due.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._nodes.run())
            await self._edit_due()

    def _node_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if old:
            self._outdated.pop(old.metadata.name, None)
        if new:
            self.touch(new.metadata.name)
        elif old:
            self._due.pop(old.metadata.name, None)
            self.on_gone(old.metadata.name)

    async def _edit_due(self) -> None:
        backoff = Backoff()
        while True:
            await self._any_due.wait()
            self._any_due.clear()
            while self._due:
                await self._leadership.held()
                name, _ = self._due.popitem(last=False)
                try:
                    if await self._edit(name):
                        backoff.reset()
                        await self._after_write()
                except KubeError as error:
                    log.warning("cannot edit the %s of the node %s: %s", self._field, name, error)
                    self.touch(name)
                    await backoff.wait()

    async def _edit(self, name: str) -> bool:
        node = self._nodes.objects.get(name)
        if node is None or self._outdated.get(name) == node.metadata.resource_version:
            return False
        version, current = node.metadata.resource_version, getattr(node.metadata, self._field)
        changes = {k: v for k, v in self._wanted(node.metadata).items() if current.get(k) != v}
        if not changes:
            return False
        with suppress(Conflict, NotFound):
            patch = {"metadata": {"resourceVersion": version, self._field: changes}}
            await self._kube.patch(NODES.path(name=name), patch)
        if self._nodes.objects.get(name) is node:
            self._outdated[name] = version
        return True

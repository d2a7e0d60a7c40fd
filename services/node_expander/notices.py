"""Tells waiting pods what is being done for them: behind, at a bounded rate, and once."""

import asyncio
import time
from collections.abc import Container

from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.events import EventWriter

_EVENTS_A_SECOND = 50
_COMING = "NodeOnItsWay"


class Notices:
    def __init__(self, kube: Kube) -> None:
        self._events = EventWriter(kube, "node-expander", "Provision", "v1", "Pod")
        self._told: dict[str, tuple[str, str]] = {}
        self._due: dict[str, ObjectMeta] = {}
        self._any_due = asyncio.Event()

    def node_is_coming(self, pod: ObjectMeta, which: str = "") -> None:
        if which or self._told.get(pod.uid, ("",))[0] != _COMING:
            self._tell(pod, _COMING, f"A node is on its way{which and ': '}{which}.")

    def no_node(self, pod: ObjectMeta, why: str) -> None:
        self._tell(pod, "NoNodeBought", why)

    def keep_only(self, uids: Container[str]) -> None:
        self._told = {uid: told for uid, told in self._told.items() if uid in uids}

    async def run(self) -> None:
        while True:
            await self._any_due.wait()
            self._any_due.clear()
            while self._due:
                pod = self._due.pop(next(iter(self._due)))
                if told := self._told.get(pod.uid):
                    await self._events.write(pod, *told, warning=told[0] != _COMING, at=time.time())
                    await asyncio.sleep(1 / _EVENTS_A_SECOND)

    def _tell(self, pod: ObjectMeta, reason: str, note: str) -> None:
        if self._told.get(pod.uid) != (reason, note):
            self._told[pod.uid] = reason, note
            self._due[pod.uid] = pod
            self._any_due.set()

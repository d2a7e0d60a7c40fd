"""Asks the quota service, and keeps its answers for as long as they hold."""

from collections.abc import Awaitable, Callable

from gpuweave.shared.api.quota_messages import ADMIT, AdmitReply, AdmitRequest
from gpuweave.shared.api.request import Requests
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.quotas import QuotaWatch

_MOST_KEPT = 8192
_TIMEOUT_SECONDS = 2.0


class QuotaAnswers:
    """An answer is kept only while our own watch shows the revision that it was made from,
    whichever of the two services sees a change first."""

    def __init__(self, watches: Kube, bus: Callable[[], Awaitable[Bus]]) -> None:
        self.watch = QuotaWatch(watches, self._forget_outdated)
        self._bus = bus
        self._kept: dict[str, tuple[str, dict[Requests, AdmitReply]]] = {}
        """By namespace, with their revision."""
        self._count = 0

    def apply_to(self, namespace: str) -> bool:
        return namespace in self.watch.namespaces

    def kept(self, namespace: str, requests: Requests) -> AdmitReply | None:
        kept = self._kept.get(namespace)
        return kept[1].get(requests) if kept else None

    async def ask(self, namespace: str, requests: Requests) -> AdmitReply:
        """Raises BusError."""
        if reply := self.kept(namespace, requests):
            return reply
        request = AdmitRequest(namespace, requests, self.watch.of(namespace).revision)
        reply = await (await self._bus()).call(ADMIT, request, _TIMEOUT_SECONDS)
        is_current = reply.revision == self.watch.of(namespace).revision
        if reply.lasting and is_current and self.apply_to(namespace):
            _, answers = self._kept.setdefault(namespace, (reply.revision, {}))
            self._count += requests not in answers
            answers[requests] = reply
            if self._count > _MOST_KEPT:
                self._forget(max(self._kept, key=lambda each: len(self._kept[each][1])))
        return reply

    def _forget_outdated(self, namespace: str) -> None:
        kept = self._kept.get(namespace)
        if kept and kept[0] != self.watch.of(namespace).revision:
            self._forget(namespace)

    def _forget(self, namespace: str) -> None:
        self._count -= len(self._kept.pop(namespace)[1])

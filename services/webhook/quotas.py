"""Asks the quota service, and keeps its answers for as long as they hold."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable

from gpuweave.shared.api.quota_messages import ADMIT, AdmitReply, AdmitRequest
from gpuweave.shared.api.request import Requests
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.quotas import QuotaWatch

_MOST_KEPT = 8192
_TIMEOUT_SECONDS = 2.0


class QuotaAnswers:
    """An answer is kept under the revision that it was made from, so a change to a quota leaves
    it out of reach, whichever of the two services sees that change first."""

    def __init__(self, watch: QuotaWatch, bus: Callable[[], Awaitable[Bus]]) -> None:
        self._watch = watch
        self._bus = bus
        self._kept: OrderedDict[tuple[str, Requests], AdmitReply] = OrderedDict()

    def apply_to(self, namespace: str) -> bool:
        return namespace in self._watch.namespaces

    def kept(self, namespace: str, requests: Requests) -> AdmitReply | None:
        return self._kept.get((self._watch.of(namespace).revision, requests))

    async def ask(self, namespace: str, requests: Requests) -> AdmitReply:
        """Raises BusError."""
        if reply := self.kept(namespace, requests):
            return reply
        request = AdmitRequest(namespace, requests, self._watch.of(namespace).revision)
        reply = await (await self._bus()).call(ADMIT, request, _TIMEOUT_SECONDS)
        if reply.lasting:
            self._kept[reply.revision, requests] = reply
            if len(self._kept) > _MOST_KEPT:
                self._kept.popitem(last=False)
        return reply

"""The `quota.*` subjects."""

from gpuweave.services.quota.ceilings import defaults_of, judge
from gpuweave.services.quota.kinds import CardKinds
from gpuweave.services.quota.status import fullness, totals_of
from gpuweave.shared.api import quota_messages as messages
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.api.gpu_messages import USAGE, ListRequest
from gpuweave.shared.api.quota import GPU_QUOTAS, GpuQuota
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.holds.fresh import Fresh
from gpuweave.shared.kube.client import Kube, KubeError
from gpuweave.shared.kube.listing import list_all
from gpuweave.shared.kube.quotas import QuotaSet, QuotaWatch, quota_set


class Answers:
    def __init__(self, kube: Kube, bus: Bus, watch: QuotaWatch, kinds: CardKinds) -> None:
        self.kube = kube
        self.bus = bus
        self.watch = watch
        self.kinds = kinds
        self._stored = Fresh(self._list)

    async def admit(self, request: messages.AdmitRequest) -> messages.AdmitReply:
        known = self.watch.of(request.namespace)
        if request.revision not in ("", known.revision):
            # One of the two watches lags, and only the API server knows which.
            known = await self._stored.get(request.namespace)
        refusals, lasting = judge(known.quotas, request.requests, self.kinds.present())
        return messages.AdmitReply(defaults_of(known.quotas), refusals, known.revision, lasting)

    async def get(self, request: messages.QuotaRequest) -> messages.QuotaReply:
        used = (await self.bus.call(USAGE, ListRequest(namespace=request.namespace))).used
        states = []
        for quota in self.watch.of(request.namespace).quotas:
            full = fullness(quota, used)
            name = quota.metadata.name
            states.append(messages.QuotaState(name, quota.spec, full.percent, full.alert))
        return messages.QuotaReply(totals_of(used), states)

    async def _list(self, namespace: str) -> QuotaSet:
        try:
            listing = await list_all(self.kube, GPU_QUOTAS.path(namespace), GpuQuota, {})
        except KubeError as error:
            raise BusError(ErrorCode.UNAVAILABLE, f"cannot read the quotas: {error}") from error
        return quota_set(listing.items)

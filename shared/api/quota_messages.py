"""The `quota.*` subjects."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.api.bus import Answer, Asked, Endpoint, Namespace
from gpuweave.shared.api.quota import GpuQuotaSpec, QuotaDefaults, Totals
from gpuweave.shared.api.request import MAX_GRANTS, Requests


class QuotaRequest(Asked, frozen=True):
    namespace: Namespace = "default"


class AdmitRequest(QuotaRequest, frozen=True):
    requests: Annotated[Requests, Meta(max_length=MAX_GRANTS)] = ()
    """One pod's, in normal form. With none, the reply only gives the defaults."""
    revision: str = ""
    """Of the quotas as the caller knows them. The reply is made from these or from later ones."""


class AdmitReply(Answer, frozen=True):
    defaults: QuotaDefaults
    """Field by field, from the first quota by name that sets it."""
    refusals: list[str]
    """Each ceiling that the pod is over."""
    revision: str
    lasting: bool
    """Whether the reply may be kept for as long as the quotas are at `revision`."""


class QuotaState(Answer, frozen=True):
    name: str
    spec: GpuQuotaSpec
    used_percent: int
    alert: bool


class QuotaReply(Answer, frozen=True):
    used: Totals
    quotas: list[QuotaState]


ADMIT = Endpoint(
    "quota.admit",
    AdmitRequest,
    AdmitReply,
    "Give a namespace's defaults, and the ceilings that a pod is over.",
)
GET = Endpoint("quota.get", QuotaRequest, QuotaReply, "Give a namespace's quotas and its use.")

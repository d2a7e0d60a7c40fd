"""What a namespace's quotas say to one pod at admission. Pure."""

import math
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from gpuweave.shared.api.quota import Ceilings, GpuQuota, QuotaDefaults
from gpuweave.shared.api.request import Requests
from gpuweave.shared.placement.machine import CardKind
from gpuweave.shared.placement.quota import Amounts, amounts_on, limit_of, over_ceiling, total_of

# With more ways than this to serve a pod, the allocator is left to hold the ceilings.
_MOST_WAYS = 1024


class Verdict(NamedTuple):
    refusals: list[str]
    lasting: bool
    """False if other cards in the fleet could give a better answer."""


def defaults_of(quotas: Sequence[GpuQuota]) -> QuotaDefaults:
    given = [quota.spec.defaults for quota in quotas]
    return QuotaDefaults(
        vram=next((d.vram for d in given if d.vram is not None), None),
        tflops=next((d.tflops for d in given if d.tflops is not None), None),
    )


def judge(quotas: Sequence[GpuQuota], requests: Requests, kinds: Collection[CardKind]) -> Verdict:
    """Refuses a pod only if it is over a ceiling on whichever of `kinds` could serve it."""
    limits = [limit_of(quota) for quota in quotas if quota.spec.single != Ceilings()]
    if not (limits and requests):
        return Verdict([], lasting=True)

    def over(amounts: Amounts) -> list[str]:
        return [refusal for limit in limits for refusal in over_ceiling(limit, amounts)]

    if refusals := over(amounts_on(requests, None) or Amounts()):
        return Verdict(refusals, lasting=True)
    ways = _ways(requests, kinds)
    if not ways:
        return Verdict([], lasting=False)
    if not all(map(over, ways)):
        return Verdict([], lasting=True)
    refusals = [
        f"{refusal} on the smallest cards that could serve it" for refusal in over(min(ways))
    ]
    return Verdict(refusals, lasting=False)


def _ways(requests: Requests, kinds: Collection[CardKind]) -> list[Amounts]:
    """A node may have several kinds of card, so each grant takes its own."""
    choices = [
        {amounts for kind in kinds if (amounts := amounts_on((request,), kind))}
        for request in requests
    ]
    if math.prod(map(len, choices)) > _MOST_WAYS:
        return []
    return [total_of(way) for way in product(*choices)]

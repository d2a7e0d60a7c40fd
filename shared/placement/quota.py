"""Quotas as limits on amounts, and the amounts that a request or a holder comes to."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from gpuweave.shared.api.amounts import thousandths, whole_mib
from gpuweave.shared.api.quantity import resource_amount
from gpuweave.shared.api.quota import NATIVE_QUOTA_KEY, GpuQuota, NativeQuota
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest, Requests
from gpuweave.shared.api.selectors import Requirement, Selector
from gpuweave.shared.placement.machine import CardKind
from gpuweave.shared.placement.needs import Need, need_on

ONE_GPU = 1_000_000
"""Fine enough that three thirds of a card are not over one."""


class Amounts(NamedTuple):
    vram_mib: int = 0
    gflops: int = 0
    gpus: int = 0
    """In parts of ONE_GPU: each slice's larger fraction of its card."""
    pods: int = 0
    cards: int = 0


Caps = tuple[int | None, ...]
"""In the order of Amounts. None is no limit."""


class Limit(NamedTuple):
    title: str
    total: Caps
    single: Caps = (None,) * len(Amounts._fields)
    is_native: bool = False
    """Pods that hold cards as nvidia.com/gpu count too."""
    scopes: Selector = ()


def limit_of(quota: GpuQuota) -> Limit:
    total, single = quota.spec.total, quota.spec.single

    def memory(value: int | str | None) -> int | None:
        return None if value is None else whole_mib(value)

    def number(value: int | str | None, scale: int = 1) -> int | None:
        return None if value is None else thousandths(value) * scale

    gpus = number(total.gpus, ONE_GPU // 1000)
    return Limit(
        f"GPUResourceQuota {quota.metadata.name}",
        (memory(total.vram), number(total.tflops), gpus, total.pods, None),
        (memory(single.vram), number(single.tflops), None, None, single.gpu_count),
    )


def native_limit_of(quota: NativeQuota) -> Limit | None:
    spec = quota.spec
    if NATIVE_QUOTA_KEY not in spec.hard:
        return None
    gpus = resource_amount(NATIVE_QUOTA_KEY, spec.hard[NATIVE_QUOTA_KEY]) * ONE_GPU
    scopes = (
        *(Requirement(scope, "Exists") for scope in spec.scopes),
        *(
            Requirement(r.scope_name, r.operator, r.values)
            for r in spec.scope_selector.match_expressions
        ),
    )
    title = f"ResourceQuota {quota.metadata.name}"
    return Limit(title, (None, None, gpus, None, None), is_native=True, scopes=scopes)


def total_of(amounts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*amounts, strict=True)))


def slice_amounts(need: Need, kind: CardKind | None) -> Amounts:
    by_memory = need.vram_mib * ONE_GPU // kind.vram_mib if kind else 0
    gpus = max(by_memory, need.compute_milli * ONE_GPU // WHOLE_CARD)
    gflops = need.compute_milli * kind.gflops // WHOLE_CARD if kind else 0
    return Amounts(need.vram_mib, gflops, gpus, cards=1)


def stated_gflops(requests: Requests) -> int | None:
    """Compute asked for in TFLOPS is charged as asked: rounded up, two halves would not fit."""
    if any(r.share_milli or r.compute_milli for r in requests):
        return None
    return sum(request.gflops * request.count for request in requests) or None


@lru_cache(maxsize=16384)
def amounts_on(requests: Requests, kind: CardKind | None) -> Amounts | None:
    """One pod's, if all its cards are of `kind`. None if that kind cannot serve it.

    With no kind, the least that it would come to on any card.
    """
    parts = []
    for request in requests:
        need = need_on(request, kind) if kind else _least_need(request)
        if need is None or (kind and need.vram_mib > kind.vram_mib):
            return None
        parts += [slice_amounts(need, kind)] * request.count
    total = total_of(parts)
    return total._replace(gflops=stated_gflops(requests) or total.gflops, pods=1)


def _least_need(request: GpuRequest) -> Need:
    return Need(request.vram_mib, max(request.share_milli, request.compute_milli))


def over_ceiling(limit: Limit, amounts: Amounts) -> list[str]:
    return [
        f"{limit.title} allows one pod {_shown(at, cap)}, and this one asks for "
        f"{_shown(at, amounts[at])}"
        for at, cap in _exceeded(limit.single, amounts, Amounts())
    ]


def over_total(limit: Limit, amounts: Amounts, used: Amounts) -> list[str]:
    return [
        f"{limit.title}: requested {_shown(at, amounts[at])}, "
        f"used {_shown(at, used[at])} of {_shown(at, cap)}"
        for at, cap in _exceeded(limit.total, amounts, used)
    ]


def _exceeded(caps: Caps, amounts: Amounts, used: Amounts) -> Iterator[tuple[int, int]]:
    # A limit that was lowered below its use does not stop a pod which takes none of it.
    for at, cap in enumerate(caps):
        if cap is not None and amounts[at] and used[at] + amounts[at] > cap:
            yield at, cap


_UNITS = ((1, "MiB"), (1000, "TFLOPS"), (ONE_GPU, "GPUs"), (1, "pods"), (1, "cards"))


def _shown(at: int, amount: int) -> str:
    scale, unit = _UNITS[at]
    return f"{round(amount / scale, 3):.12g} {unit}"

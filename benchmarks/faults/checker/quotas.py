"""No grant takes a namespace past its quota."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from benchmarks.faults.checker.asks import WHOLE, mebibytes
from benchmarks.faults.checker.holders import Holding
from benchmarks.faults.checker.lag import Timeline
from benchmarks.faults.checker.objects import Card, QuotaObject, Slice, Totals
from benchmarks.faults.checker.verdict import Promise, Verdict

_ONE_GPU = 10**6


class Amounts(NamedTuple):
    vram: float
    gpus: float
    """In millionths."""
    pods: float

    def plus(self, other: "Amounts", times: int = 1) -> "Amounts":
        return Amounts(
            self.vram + other.vram * times,
            self.gpus + other.gpus * times,
            self.pods + other.pods * times,
        )

    def within(self, limit: "Amounts") -> bool:
        return self.vram <= limit.vram and self.gpus <= limit.gpus and self.pods <= limit.pods

    def __str__(self) -> str:
        return f"{self.vram:.0f} MiB, {self.gpus / _ONE_GPU:.6f} GPUs and {self.pods:.0f} pods"


NOTHING = Amounts(0, 0, 0)
UNLIMITED = Amounts(math.inf, math.inf, math.inf)


def cost(parts: Iterable[tuple[Slice, Card]]) -> Amounts:
    """Of one holder. Each slice's fraction is rounded down to a millionth."""
    vram = gpus = 0
    for part, card in parts:
        vram += part.vram
        gpus += max(part.vram * _ONE_GPU // card.vram, part.compute * _ONE_GPU // WHOLE)
    return Amounts(vram, gpus, 1)


def _limit(total: Totals) -> Amounts:
    return Amounts(
        math.inf if total.vram is None else math.floor(mebibytes(str(total.vram))),
        math.inf if total.gpus is None else math.floor(Fraction(str(total.gpus)) * _ONE_GPU),
        math.inf if total.pods is None else total.pods,
    )


class _Account:
    def __init__(self) -> None:
        self.quotas: dict[str, Amounts] = {}
        self.limit = Timeline(UNLIMITED)
        self.used = NOTHING
        self.holders: dict[Holding, Amounts] = {}


class Quotas:
    def __init__(self, verdict: Verdict) -> None:
        self._accounts: dict[str, _Account] = defaultdict(_Account)
        self._verdict = verdict

    def changed(self, key: str, quota: QuotaObject | None) -> None:
        account = self._accounts[key.partition("/")[0]]
        if quota is None:
            del account.quotas[key]
        else:
            account.quotas[key] = _limit(quota.spec.total)
        columns = zip(UNLIMITED, *account.quotas.values(), strict=True)
        limit = Amounts(*map(min, columns))
        if limit != account.limit.now and not account.used.within(limit):
            self._verdict.saw("quotas set below what was held")
        account.limit.change(self._verdict.revision, limit)

    def take(self, holding: Holding, horizon: int) -> None:
        account = self._accounts[holding.namespace]
        added = account.holders[holding] = cost(holding.parts)
        used = account.used = account.used.plus(added)
        limits = list(account.limit.since(horizon))
        if not used.within(limits[0]):
            self._judge_excess(holding, account, limits)
        elif UNLIMITED not in limits:
            self._verdict.saw("grants under a quota")
            if not any(map(used.plus(added).within, limits)):
                self._verdict.saw("grants that filled a quota")

    def release(self, holding: Holding) -> None:
        account = self._accounts[holding.namespace]
        account.used = account.used.plus(account.holders.pop(holding), -1)

    def allows(self, namespace: str, more: Amounts) -> bool:
        account = self._accounts[namespace]
        return account.used.plus(more).within(account.limit.now)

    def _judge_excess(self, holding: Holding, account: _Account, limits: list[Amounts]) -> None:
        if any(map(account.used.within, limits)):
            self._verdict.saw("grants that only an earlier quota allowed")
        else:
            self._verdict.broke(
                Promise.QUOTA,
                f"{holding.who} takes its namespace to {account.used}. "
                f"Its quota was lately {', or '.join(map(str, dict.fromkeys(limits)))}",
            )

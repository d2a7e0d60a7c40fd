"""What each namespace, workload, node and pool has spent. It reads no clock and does no I/O.

Accounts are spread over pages of a bounded size, each of which fits one stored value.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuweave.services.controller.holdings import Holding
from gpuweave.services.controller.prices import Measures
from gpuweave.shared.api.cost import Dimension

OTHERS = "(others)"
PAGES, PAGE_SIZE = 20, 400
_LONGEST_NAME = 300

Page = tuple[Dimension, int]


class Payer(NamedTuple):
    by: Dimension
    name: str
    namespace: str = ""

    @property
    def page(self) -> Page:
        return self.by, zlib.crc32(f"{self.namespace}/{self.name}".encode()) % PAGES


class Balance(NamedTuple):
    payer: Payer
    spent: Measures
    rate: Measures
    at: float
    """When `spent` was true. For an idle account, when it was last used."""

    def at_time(self, now: float) -> "Balance":
        if not any(self.rate):
            return self
        hours = max(0, now - self.at) / 3600
        spent = total([self.spent, Measures(*(amount * hours for amount in self.rate))])
        return self._replace(spent=spent, at=max(now, self.at))


@dataclass(eq=False)
class _Account:
    balance: Balance
    rates: dict[str, Measures] = field(default_factory=dict)
    """By node."""


def payers_of(holding: Holding, pool: str) -> tuple[Payer, ...]:
    return (
        Payer("namespace", holding.namespace),
        Payer("workload", holding.workload[:_LONGEST_NAME], holding.namespace),
        Payer("node", holding.node),
        Payer("pool", pool),
    )


def total(parts: Iterable[Measures]) -> Measures:
    return Measures(*map(sum, zip(*parts, strict=True)))


class Accounts:
    def __init__(self) -> None:
        self._pages: dict[Page, dict[Payer, _Account]] = defaultdict(dict)
        self._by_node: dict[str, set[_Account]] = {}
        self._changed_pages: set[Page] = set()

    def charge(self, nodes: Mapping[str, Iterable[tuple[Payer, Measures]]], now: float) -> None:
        """From `now` on, these are all the hourly charges on each of these nodes."""
        touched: set[_Account] = set()
        for node, charges in nodes.items():
            for account in self._by_node.pop(node, ()):
                del account.rates[node]
                touched.add(account)
            for payer, rate in charges:
                account = self._account(payer, now)
                earlier = account.rates.get(node)
                account.rates[node] = total([earlier, rate]) if earlier else rate
                self._by_node.setdefault(node, set()).add(account)
                touched.add(account)
        for account in touched:
            rate = total(account.rates.values())
            account.balance = account.balance.at_time(now)._replace(rate=rate, at=now)
            self._changed_pages.add(account.balance.payer.page)

    def restore(self, stored: Iterable[Balance], now: float) -> None:
        """Adds an earlier leader's balances. Call it once the present rates are charged.

        Nobody saw the time in between, so it is charged at the lower of the two rates.
        """
        for balance in stored:
            account = self._account(balance.payer, now)
            own = account.balance.at_time(now)
            bridged = balance._replace(rate=Measures(*map(min, balance.rate, own.rate)))
            account.balance = own._replace(
                spent=total([own.spent, bridged.at_time(now).spent]),
                at=own.at if account.rates else balance.at,
            )

    def balances(self, page: Page, now: float) -> list[Balance]:
        return [account.balance.at_time(now) for account in self._pages[page].values()]

    def all_by(self, by: Dimension, now: float) -> Iterator[Balance]:
        for number in range(PAGES):
            yield from self.balances((by, number), now)

    def take_changed_pages(self) -> set[Page]:
        """Those whose balances have moved since the last call."""
        changed, self._changed_pages = self._changed_pages, set()
        running = (p for p, page in self._pages.items() if any(a.rates for a in page.values()))
        return {*changed, *running}

    def _account(self, payer: Payer, now: float) -> _Account:
        page = self._pages[payer.page]
        if payer not in page:
            if len(page) >= PAGE_SIZE and payer.name != OTHERS:
                others = self._account(Payer(payer.by, OTHERS), now)
                if not self._make_room(page, others):
                    return others
            page[payer] = _Account(Balance(payer, Measures(), Measures(), now))
        return page[payer]

    def _make_room(self, page: dict[Payer, _Account], others: _Account) -> bool:
        """Moves what the longest idle account has spent to `others`, so that totals stay true."""
        idle = [
            account.balance
            for account in page.values()
            if not (account.rates or any(account.balance.rate) or account is others)
        ]
        if oldest := min(idle, key=lambda balance: balance.at, default=None):
            del page[oldest.payer]
            spent = total([others.balance.spent, oldest.spent])
            others.balance = others.balance._replace(spent=spent)
            self._changed_pages |= {oldest.payer.page, others.balance.payer.page}
        return oldest is not None

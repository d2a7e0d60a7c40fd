"""What each namespace, workload, node and pool has spent. It reads no clock and does no I/O.

Accounts are spread over pages of a bounded size, each of which fits one stored value.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuweave.services.controller.holdings import Holding
from gpuweave.services.controller.prices import Measures
from gpuweave.shared.api.cost import Dimension

OTHERS = "(others)"
PAGES, PAGE_SIZE = 20, 400
_LONGEST_NAME = 300
# A bind's time is in whole seconds, and a leader takes up to another to count it.
_UNSEEN_SECONDS = 2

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


class Charge(NamedTuple):
    payers: tuple[Payer, ...]
    rate: Measures
    bound_at: float | None


@dataclass(eq=False)
class _Account:
    balance: Balance
    rates: dict[str, Measures] = field(default_factory=dict)
    """By node."""

    def add(self, other: Balance, now: float) -> None:
        spent = total([self.balance.spent, other.at_time(now).spent])
        self.balance = self.balance._replace(spent=spent)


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

    def restore(self, stored: Collection[Balance], present: Iterable[Charge], now: float) -> None:
        """Adds an earlier leader's balances. Call it once the `present` rates are charged.

        Nobody saw the time in between. What was bound before it pays no more than its account did
        then, and what was bound since pays from its bind.
        """
        last_store = max((balance.at for balance in stored), default=now)
        running = {balance.payer for balance in stored if any(balance.rate)}
        throughout: dict[_Account, list[Measures]] = defaultdict(list)
        for payers, rate, bound_at in present:
            if bound_at is None:
                # A claim has a workload of its own, whose account shows whether it was there.
                bound_at = 0 if running.issuperset(payers) else now
            for payer in payers:
                account = self._account(payer, now)
                if bound_at < last_store - _UNSEEN_SECONDS:
                    throughout[account].append(rate)
                else:
                    account.add(Balance(payer, Measures(), rate, max(bound_at, last_store)), now)
        for balance in stored:
            account = self._account(balance.payer, now)
            rate = Measures(*map(min, balance.rate, total(throughout[account])))
            account.add(balance._replace(rate=rate), now)
            if not account.rates:
                account.balance = account.balance._replace(at=balance.at)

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

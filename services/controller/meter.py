"""Charges the accounts for what is held, stores them, and answers `cost.get`."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated

import msgspec

from gpuweave.services.controller.accounts import Accounts, Balance, Charge, Page, payers_of
from gpuweave.services.controller.prices import hourly
from gpuweave.services.controller.view import FleetView
from gpuweave.shared.api.cost import CostReply, CostRequest, CostRow, Rates, Spent
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.pool import GpuPool
from gpuweave.shared.bus.kv import Bucket
from gpuweave.shared.bus.paging import Pages
from gpuweave.shared.kept_keys import KeptKeys, Stamp
from gpuweave.shared.kube.lease import Leadership

_FORMAT_VERSION = 1
_CHARGE_SECONDS = 1
_STORE_SECONDS = 10
_FLUSH_SECONDS = 2
_rounded = partial(round, ndigits=9)


class _StoredPage(Stamp, frozen=True):
    page: Page
    since: Annotated[float, msgspec.Meta(ge=0, lt=1 << 37)]
    """Within the years that a date can show. The earliest of them all spreads to every page."""
    balances: list[Balance]


class Meter:
    def __init__(
        self, bucket: Bucket, leadership: Leadership, view: FleetView, pools: Mapping[str, GpuPool]
    ) -> None:
        self.accounts = Accounts()
        self.keys: KeptKeys[Page] = KeptKeys(
            bucket, leadership, lambda page: f"{page[0]}.{page[1]}", self._encode
        )
        self._leadership = leadership
        self._view = view
        self._pools = pools
        self._since = time.time()
        self._is_loaded = False
        self._pages = Pages[Balance]()
        self._stale = set(view.machines)
        view.on_machine.append(self._stale.add)
        view.on_holdings.append(self._stale.add)

    def pool_changed(self, old: GpuPool | None, new: GpuPool | None) -> None:
        if (old and old.spec.pricing) != (new and new.spec.pricing):
            self._stale.update(self._view.machines)

    async def load(self) -> None:
        stored = await self.keys.load(_StoredPage, _FORMAT_VERSION, lambda record: record.page)
        self._charge()
        self._since = min((record.since for record in stored), default=self._since)
        balances = [balance for record in stored for balance in record.balances]
        present = (charge for node in self._view.machines for charge in self._charges(node))
        self.accounts.restore(balances, present, time.time())
        self._is_loaded = True
        # Rewriting every key makes an earlier leader's next write fail.
        for record in stored:
            self.keys.schedule(record.page)

    async def run(self) -> None:
        while True:
            for _ in range(_STORE_SECONDS // _CHARGE_SECONDS):
                await asyncio.sleep(_CHARGE_SECONDS)
                self._charge()
            self._store()

    async def wind_down(self) -> None:
        if self._is_loaded:
            self._charge()
            self._store()
            with suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_SECONDS):
                    await self.keys.flush()

    async def answer(self, request: CostRequest) -> CostReply:
        page, cursor = self._pages.page(lambda: self._balances(request), request)
        return CostReply(timestamp(self._since), [_row(balance) for balance in page], cursor)

    def _balances(self, request: CostRequest) -> Iterator[tuple[str, Balance]]:
        self._charge()
        return (
            (f"{balance.payer.namespace} {balance.payer.name}", balance)
            for balance in self.accounts.all_by(request.by, time.time())
            if request.namespace in (None, balance.payer.namespace or balance.payer.name)
        )

    def _charge(self) -> None:
        rates = {
            node: [(payer, each.rate) for each in self._charges(node) for payer in each.payers]
            for node in self._stale
        }
        self.accounts.charge(rates, time.time())
        self._stale.clear()

    def _charges(self, node: str) -> Iterator[Charge]:
        for holding, use in self._view.uses(node):
            name = self._view.machines[node].pool
            pool = self._pools.get(name)
            rate = hourly(use, pool.spec.pricing if pool else None, holding.qos)
            yield Charge(payers_of(holding, name), rate, holding.bound_at)

    def _store(self) -> None:
        for page in self.accounts.take_changed_pages():
            self.keys.schedule(page)

    def _encode(self, page: Page) -> bytes:
        balances = self.accounts.balances(page, time.time())
        term = self._leadership.term
        return msgspec.json.encode(_StoredPage(_FORMAT_VERSION, term, page, self._since, balances))


def _row(balance: Balance) -> CostRow:
    now, spent = Rates(*map(_rounded, balance.rate)), Spent(*map(_rounded, balance.spent))
    return CostRow(balance.payer.name, balance.payer.namespace, now, spent)

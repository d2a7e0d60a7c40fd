"""What a namespace's quotas still allow. This is checked inside the decision that picks cards."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from gpuweave.shared.api.card_models import BUILT_IN_TFLOPS
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.api.selectors import Selector, selects
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Ints
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import CardKind
from gpuweave.shared.placement.needs import BarredRequest, Need
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.quota import (
    ONE_GPU,
    Amounts,
    Limit,
    amounts_on,
    over_ceiling,
    over_total,
    slice_amounts,
    total_of,
)

_FASTEST_GFLOPS = round(max(BUILT_IN_TFLOPS.values()) * 1000)


def amounts_held(holder: Holder, node: NodeState) -> Amounts:
    pods = int(bool(holder.slices) and not holder.egpu)
    slices = node.own_slices(holder)
    kinds = {card.uuid: card.kind for card in node.machine.cards} if node.machine else {}
    kinds |= node.last_kinds
    total = total_of(
        slice_amounts(Need(part.vram_mib, part.compute_milli), kinds.get(part.uuid))
        for part in slices
    )
    # A card that this leader has never seen must free no quota: it counts as whole, and fastest.
    gpus, gflops = total.gpus, total.gflops
    for part in (part for part in slices if part.uuid not in kinds):
        gpus += (WHOLE_CARD - part.compute_milli) * ONE_GPU // WHOLE_CARD
        gflops += part.compute_milli * _FASTEST_GFLOPS // WHOLE_CARD
    stated = None if holder.drawn_from else holder.stated_gflops
    return total._replace(gflops=stated or gflops, gpus=gpus, pods=pods)


class _Account:
    """One namespace's use within some scopes. A changed node's row is summed from its holders."""

    def __init__(self) -> None:
        self.by_row: Ints = np.zeros((len(Amounts._fields), 0), np.int64)
        self.stale: set[int] = set()
        self.machines_version = 0
        self.total = Amounts()
        self.held: dict[str, Amounts] = {}


class _Accounts:
    def __init__(self, fleet: Fleet) -> None:
        self._by_namespace: dict[str, dict[Selector, _Account]] = {}

    def add(self, holder: Holder, row: int) -> None:
        if holder.slices:
            for account in self._by_namespace.get(holder.namespace, {}).values():
                account.stale.add(row)
                account.held.pop(holder.id, None)

    remove = add

    def used(self, fleet: Fleet, namespace: str, scopes: Selector) -> Amounts:
        if namespace not in self._by_namespace:
            for gone in self._by_namespace.keys() - fleet.facts.limits.keys():
                del self._by_namespace[gone]
        accounts = self._by_namespace.setdefault(namespace, {})
        if scopes not in accounts:
            limits = fleet.facts.limits.get(namespace, {}).values()
            for unused in accounts.keys() - {limit.scopes for limit in limits}:
                del accounts[unused]
            accounts[scopes] = _Account()
        account = accounts[scopes]
        if more := fleet.size - account.by_row.shape[1]:
            account.stale.update(range(fleet.size - more, fleet.size))
            account.by_row = np.pad(account.by_row, ((0, 0), (0, more)))
        if account.machines_version != fleet.machines_version:
            changed = np.flatnonzero(fleet.machine_stamp > account.machines_version)
            account.stale.update(changed.tolist())
            account.machines_version = fleet.machines_version
            account.held.clear()
        if account.stale:
            for row in account.stale:
                account.by_row[:, row] = _sum_node(fleet.rows[row], namespace, scopes, account.held)
            account.stale.clear()
            account.total = Amounts(*account.by_row.sum(axis=1).tolist())
        return account.total


def _sum_node(
    node: NodeState | None, namespace: str, scopes: Selector, held: dict[str, Amounts]
) -> Amounts:
    amounts = []
    for holder in node.holders.values() if node else ():
        if holder.slices and holder.namespace == namespace and _covers(scopes, holder.scope):
            assert node is not None
            if holder.drawn_from or holder.id not in held:
                held[holder.id] = amounts_held(holder, node)
            amounts.append(held[holder.id])
    return total_of(amounts)


def _covers(scopes: Selector, scope: Iterable[tuple[str, str]]) -> bool:
    return not scopes or selects(scopes, dict(scope))


class Allowance:
    """Valid until the fleet changes."""

    def __init__(self, fleet: Fleet, namespace: str, scope: Iterable[tuple[str, str]] = ()) -> None:
        self._limits: list[tuple[Limit, Amounts]] = []
        for limit in fleet.facts.limits.get(namespace, {}).values():
            if _covers(limit.scopes, scope):
                used = fleet.index(_Accounts).used(fleet, namespace, limit.scopes)
                if limit.is_native:
                    native = fleet.facts.native_gpus.get(namespace, {}).values()
                    cards = sum(count for count, its in native if _covers(limit.scopes, its))
                    used = used._replace(gpus=used.gpus + cards * ONE_GPU)
                self._limits.append((limit, used))

    def excesses(self, amounts: Amounts) -> list[str]:
        return [
            excess
            for limit, used in self._limits
            for excess in over_ceiling(limit, amounts) or over_total(limit, amounts, used)
        ]

    def unrated(self, kind: CardKind) -> list[str]:
        """For a grant of compute on a card whose TFLOPS are not known."""
        at = Amounts._fields.index("gflops")
        return [
            f"{limit.title} limits TFLOPS, and those of {kind.model} are not known"
            for limit, _ in self._limits
            if limit.total[at] is not None or limit.single[at] is not None
        ]


def excesses_by_kind(fleet: Fleet, demand: Demand) -> dict[CardKind | None, list[str]]:
    """The kinds of card on which the demand is over a quota, and why. None stands for all."""
    if demand.gpu is None or demand.payer not in fleet.facts.limits:
        return {}
    allowance = Allowance(fleet, demand.payer, demand.scope)
    if demand.gpu.egpu:
        return {None: found} if (found := allowance.excesses(Amounts(pods=1))) else {}
    excesses: dict[CardKind | None, list[str]] = {}
    for kind in fleet.kinds:
        amounts = amounts_on(demand.requests, kind)
        if amounts is None:
            continue
        found = allowance.excesses(amounts)
        if (
            kind
            and not kind.gflops
            and any(r.share_milli or r.compute_milli for r in demand.requests)
        ):
            found += allowance.unrated(kind)
        if found:
            excesses[kind] = found
            if kind is None:
                break
    return excesses


def within_quota(fleet: Fleet, demand: Demand) -> Demand | None:
    """The demand, kept to the kinds of card that its quotas allow. None if they allow none."""
    excesses = excesses_by_kind(fleet, demand)
    if not excesses:
        return demand
    if None in excesses:
        return None
    barred: dict[str, Any] = {"barred": frozenset(excesses)}
    first, *more = (BarredRequest(**asdict(request) | barred) for request in demand.requests)
    return replace(demand, gpu=first, more_gpus=tuple(more))

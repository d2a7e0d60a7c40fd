"""Totals, derived from the holders."""

from collections.abc import Iterable, Iterator

from gpuweave.shared.api.gpu_messages import Capacity, Grant, HolderKind, Usage
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.allowance import amounts_held
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.quota import ONE_GPU, Amounts


def grant_of(holder: Holder) -> Grant:
    claim = holder.claim
    return Grant(
        kind=holder.kind,
        namespace=holder.namespace,
        name=holder.name,
        node=holder.node,
        gpus=holder.slices,
        uid=holder.id if holder.kind == "pod" else None,
        expires_at=timestamp(claim.expires_at) if claim else None,
    )


def capacity_of(fleet: Fleet) -> Capacity:
    nodes = [machine.cards for _, machine in fleet.machines() if machine.cards]
    sizes = [card.kind.vram_mib for cards in nodes for card in cards]
    return Capacity(nodes=len(nodes), cards=len(sizes), vram_mib=sum(sizes))


Tally = tuple[int, ...]
"""The fields of Amounts, then thousandths of compute."""


def tallies(fleet: Fleet, only_node: str | None = None) -> Iterator[tuple[str, HolderKind, Tally]]:
    """By namespace and kind, once for each node. Only nodes that have changed are summed again."""
    summed = fleet.by_node("tallies", lambda node, _: _tally(node), object)
    for node in fleet.nodes.values():
        if only_node in (None, node.name):
            yield from summed[node.row] if node.machine else _tally(node)


def _tally(node: NodeState) -> list[tuple[str, HolderKind, Tally]]:
    """What pods draw from an EGPU is inside its slice, and is not counted again."""
    held: dict[tuple[str, HolderKind], list[Tally]] = {}
    for holder in node.holders.values():
        if holder.has_grant:
            amounts = amounts_held(holder, node)
            compute = sum(part.compute_milli for part in node.own_slices(holder))
            held.setdefault((holder.namespace, holder.kind), []).append((*amounts, compute))
    return [(*key, tuple(map(sum, zip(*rows, strict=True)))) for key, rows in held.items()]


def usage_of(rows: Iterable[Tally]) -> Usage:
    *amounts, compute = tuple(map(sum, zip(*rows, strict=True))) or (0,)
    total = Amounts(*amounts)
    return Usage(
        holders=total.pods,
        vram_mib=total.vram_mib,
        compute_milli=compute,
        gpus_milli=round(total.gpus * WHOLE_CARD / ONE_GPU),
        gflops=total.gflops,
    )

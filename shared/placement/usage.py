"""Totals, derived from the holders."""

from collections.abc import Collection

from gpuweave.shared.api.gpu_messages import Capacity, Grant, Usage
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.allowance import amounts_held
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.quota import ONE_GPU, total_of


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


def usage_of(fleet: Fleet, holders: Collection[Holder]) -> Usage:
    """What pods draw from an EGPU is inside its slice, and is not counted again."""
    held = [(holder, amounts_held(holder, fleet.nodes[holder.node])) for holder in holders]
    total = total_of(amounts for _, amounts in held)
    return Usage(
        holders=total.pods,
        vram_mib=total.vram_mib,
        compute_milli=sum(
            p.compute_milli for h, amounts in held if amounts.cards for p in h.slices
        ),
        gpus_milli=round(total.gpus * WHOLE_CARD / ONE_GPU),
        gflops=total.gflops,
    )

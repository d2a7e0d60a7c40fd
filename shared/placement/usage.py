"""Totals, derived from the holders."""

from collections.abc import Iterable

from gpuweave.shared.api.gpu_messages import Capacity, Grant, Usage
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder


def grant_of(holder: Holder) -> Grant:
    claim = holder.claim
    return Grant(
        kind=holder.kind,
        namespace=holder.namespace,
        name=holder.name,
        node=holder.node,
        gpus=holder.slices,
        uid=None if claim else holder.id,
        expires_at=timestamp(claim.expires_at) if claim else None,
    )


def capacity_of(fleet: Fleet) -> Capacity:
    nodes = [machine.cards for _, machine in fleet.machines() if machine.cards]
    sizes = [card.kind.vram_mib for cards in nodes for card in cards]
    return Capacity(nodes=len(nodes), cards=len(sizes), vram_mib=sum(sizes))


def usage_of(fleet: Fleet, holders: Iterable[Holder]) -> Usage:
    count = vram = compute = gpus = 0
    for holder in holders:
        machine = fleet.nodes[holder.node].machine
        cards = machine.cards if machine else ()
        count += bool(holder.slices)
        for part in holder.slices:
            size = next((card.kind.vram_mib for card in cards if card.uuid == part.uuid), None)
            vram += part.vram_mib
            compute += part.compute_milli
            gpus += max(part.compute_milli, -(-part.vram_mib * WHOLE_CARD // size) if size else 0)
    return Usage(holders=count, vram_mib=vram, compute_milli=compute, gpus_milli=gpus)

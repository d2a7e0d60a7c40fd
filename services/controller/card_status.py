"""Works out the GPU objects that a node should have."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable

from gpuweave.services.controller.holdings import Holding
from gpuweave.shared.api.gpu import CardState, GpuHolder, GpuStatus
from gpuweave.shared.placement.machine import Card, Machine


def gpu_name(node: str, card: Card) -> str:
    """One DNS label. The digest tells apart what cutting the node's name would merge."""
    digest = hashlib.sha256(f"{node} {card.uuid}".encode()).hexdigest()[:10]
    return f"{re.sub('[^a-z0-9]+', '-', node)[:47].rstrip('-')}-{card.index}-{digest}"


def card_statuses(machine: Machine, holdings: Iterable[Holding]) -> dict[str, GpuStatus]:
    holders = defaultdict(list)
    for holding in sorted(holdings, key=lambda holding: holding.key):
        for part in holding.slices:
            holders[part.uuid].append(
                GpuHolder(*holding.key, part.vram_mib, part.compute_milli, holding.egpu)
            )
    return {
        gpu_name(machine.name, card): _status(machine, card, tuple(holders[card.uuid]))
        for card in machine.cards
        if not card.twin
    }


def _status(machine: Machine, card: Card, holders: tuple[GpuHolder, ...]) -> GpuStatus:
    state, message = _state(machine, card, bool(holders))
    outer = [holder for holder in holders if not holder.egpu]
    return GpuStatus(
        node=machine.name,
        index=card.index,
        uuid=card.uuid,
        model=card.kind.model,
        pool=machine.pool,
        vram_mib=card.kind.vram_mib,
        tflops=card.kind.gflops / 1000 or None,
        state=state,
        message=message,
        granted_vram_mib=sum(holder.vram_mib for holder in outer),
        granted_compute_milli=sum(holder.compute_milli for holder in outer),
        holder_count=len({(holder.kind, holder.namespace, holder.name) for holder in holders}),
        holders=holders,
    )


def _state(machine: Machine, card: Card, is_held: bool) -> tuple[CardState, str]:
    if not card.healthy:
        return "Unhealthy", "its GPUNode marks it unhealthy"
    if machine.other_owner:
        return "Unavailable", f"its node takes no grants: {machine.other_owner}"
    if not machine.ready or machine.cordoned:
        return "Unavailable", f"its node is {'cordoned' if machine.ready else 'not ready'}"
    return "InUse" if is_held else "Free", ""

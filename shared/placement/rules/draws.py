"""A pod that draws from an EGPU goes to its node, and takes room inside its slice."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.holder import egpu_id
from gpuweave.shared.placement.needs import Need, may_use, need_on
from gpuweave.shared.placement.rules.check import Check, Shortfall


class _Draw(NamedTuple):
    fleet: Fleet
    node: str | None
    slices: tuple[Slice, ...]
    miss: Miss
    """Why not, for every node if there are no slices, and else for every other."""

    def passes(self) -> Mask:
        mask = np.zeros(self.fleet.size, np.bool_)
        if self.node and self.slices:
            mask[self.fleet.nodes[self.node].row] = True
        return mask

    def shortfalls(self) -> Iterable[Shortfall]:
        gap = (~self.passes()).astype(np.float64)
        if self.node:
            gap[self.fleet.nodes[self.node].row] /= 2
        yield Shortfall(Cause.EGPU, "with no room in its EGPU", gap, None, lambda *_: self.miss)


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    return _draw(fleet, demand.namespace, demand.gpu) if demand.draws and demand.gpu else None


def drawn_slices(fleet: Fleet, demand: Demand) -> tuple[Slice, ...]:
    assert demand.gpu is not None
    return _draw(fleet, demand.namespace, demand.gpu).slices


def _draw(fleet: Fleet, namespace: str, request: GpuRequest) -> _Draw:
    name, holder = request.egpu, fleet.holders.get(egpu_id(namespace, request.egpu))
    if holder is None or holder.egpu != "granted":
        message = f"the EGPU {name} does not exist in {namespace}, or has no grant yet"
        return _Draw(
            fleet, None, (), Miss(Cause.EGPU, message, f"see kubectl describe egpu {name}")
        )
    node = fleet.nodes[holder.node]
    if node.other_owner:
        message = f"the EGPU {name} is on {holder.node}, where {node.other_owner}"
        return _Draw(fleet, holder.node, (), Miss(Cause.EGPU, message, "give the node back to us"))
    cards = {card.uuid: card for card in node.machine.cards} if node.machine else {}
    fitting: dict[str, list[tuple[Need, Slice]]] = {}
    for part in holder.slices:
        card, left = cards.get(part.uuid), Need(*node.egpu_room[holder.id, part.uuid])
        if card is None or not may_use(request, card):
            continue
        need = need_on(request, card.kind)
        if need and not request.has_amount:
            need = Need(part.vram_mib, part.compute_milli)
        if need and need.vram_mib <= left.vram_mib and need.compute_milli <= left.compute_milli:
            drawn = Slice(part.uuid, *need, request.containers)
            fitting.setdefault(card.kind.model, []).append((left, drawn))
    count = request.count if request.has_amount or request.count > 1 else len(holder.slices)
    for options in fitting.values():
        if len(options) >= count:
            tightest = sorted(options, key=lambda option: option[0])[:count]
            elsewhere = Miss(Cause.EGPU, f"the EGPU {name} is on {holder.node}", "")
            return _Draw(fleet, holder.node, tuple(part for _, part in tightest), elsewhere)
    rooms = [node.egpu_room[holder.id, part.uuid] for part in holder.slices]
    left_over = ", ".join(f"{vram} MiB and {compute / 10:g}%" for vram, compute in rooms)
    message = f"the EGPU {name} on {holder.node} has only {left_over} left on its cards"
    return _Draw(
        fleet, holder.node, (), Miss(Cause.EGPU, message, "let its pods end, or ask for less")
    )

"""Whether an EGPU's slice can be held on the cards that it names."""

from typing import NamedTuple

from gpuweave.shared.api.amounts import thousandths, whole_mib
from gpuweave.shared.api.egpu import Egpu, EgpuCapacity
from gpuweave.shared.api.gpu_node import MAX_VRAM_MIB
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.placement.allowance import Allowance, amounts_held
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder, egpu_holder
from gpuweave.shared.placement.needs import footprint, need_on


class Refusal(NamedTuple):
    reason: Reason
    message: str


def reserve(fleet: Fleet, egpu: Egpu) -> Holder | Refusal:
    """On all of its cards, or on none."""
    spec = egpu.spec
    try:
        request = _request(spec.resources.capacity)
    except ValueError as error:
        return Refusal(Reason.INVALID, str(error))
    node = fleet.nodes.get(spec.node_name)
    if node is None or node.machine is None:
        return Refusal(Reason.UNSCHEDULABLE, f"there is no node {spec.node_name}")
    if node.other_owner or not fleet.open[node.row] or node.machine.cordoned:
        why = node.other_owner or "the node is not ready, or is cordoned or closed"
        return Refusal(Reason.UNSCHEDULABLE, why)
    cards = node.machine.cards
    positions = {name: at for at, card in enumerate(cards) for name in (str(card.index), card.uuid)}
    slices: dict[int, Slice] = {}
    for name in spec.gpu:
        at = positions.get(str(name).strip())
        if at is None or not cards[at].healthy:
            healthy = ", ".join(str(card.index) for card in cards if card.healthy) or "none"
            message = f"{node.name} has no healthy card {str(name)[:128]!r}. It has: {healthy}"
            return Refusal(Reason.UNSCHEDULABLE, message)
        if at in slices:
            return Refusal(Reason.INVALID, f"spec.gpu names card {cards[at].index} twice")
        need = need_on(request, cards[at].kind)
        assert need is not None
        vram, compute = node.free_vram[at], node.free_compute[at]
        taken = footprint(need, cards[at].kind)
        if taken.vram_mib > vram or taken.compute_milli > compute:
            return Refusal(
                Reason.UNSCHEDULABLE,
                f"card {cards[at].index}: requested {need.vram_mib} MiB and "
                f"{need.compute_milli / 10:g}% of compute, free {vram} MiB and {compute / 10:g}%",
            )
        slices[at] = Slice(cards[at].uuid, *need)
    holder = egpu_holder(egpu, tuple(slices.values()), "held")
    # Its pods are not charged again, so it is held to the ceilings as one pod would be.
    if excesses := Allowance(fleet, holder.namespace).excesses(amounts_held(holder, node)):
        return Refusal(Reason.QUOTA, "; ".join(excesses))
    return holder


def _request(capacity: EgpuCapacity) -> GpuRequest:
    percent_milli = thousandths(capacity.core or 0)
    vram_mib = whole_mib(f"{capacity.memory or 0}Gi")
    if percent_milli > 100_000:
        raise ValueError(f"QGPUCore is {capacity.core}: write a percentage of each card, up to 100")
    if vram_mib > MAX_VRAM_MIB:
        raise ValueError(f"QGPUMemory is {capacity.memory}: write it in GiB")
    if not (percent_milli or vram_mib):
        raise ValueError("it holds nothing: set QGPUCore or QGPUMemory")
    compute = min(max(percent_milli // 100, bool(percent_milli)), WHOLE_CARD)
    return GpuRequest(vram_mib=vram_mib, compute_milli=compute)

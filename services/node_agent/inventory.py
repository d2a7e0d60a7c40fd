"""What the GPUNode should list, and when to keep off the driver. No I/O."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gpuweave.shared.api.gpu_node import CardSpec

_OPERAND = "nvidia.com/gpu.deploy."
_PAUSED = "paused-for-driver-upgrade"
_UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"


def upgrade_label(labels: Mapping[str, str]) -> str:
    """The label by which the GPU Operator says that it is replacing the driver, if any."""
    for key, value in sorted(labels.items()):
        is_paused = key.startswith(_OPERAND) and value.endswith(_PAUSED)
        if is_paused or (key, value) == (_UPGRADE_STATE, "pod-restart-required"):
            return f"{key}={value}"
    return ""


def cards_to_list(
    listed: Sequence[CardSpec], found: Sequence[CardSpec], faults: Mapping[str, str]
) -> tuple[CardSpec, ...]:
    """The driver's facts, with the health and rating that the GPUNode already has.

    An unhealthy card stays listed while it is away, or it would come back as healthy.
    """
    before = {card.uuid: card for card in listed}
    present = {card.uuid: card for card in found}
    cards = []
    for uuid, card in (before | present).items():
        old = before.get(uuid, card)
        fault = ("" if old.healthy else old.fault) or faults.get(uuid, "")
        healthy = old.healthy and not fault
        if uuid in present or not healthy:
            cards.append(replace(card, healthy=healthy, fault=fault, tflops=old.tflops))
    return tuple(sorted(cards, key=lambda card: (card.index, card.uuid)))

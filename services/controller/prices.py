"""What a grant costs."""

from typing import NamedTuple

from gpuweave.services.controller.view import Use
from gpuweave.shared.api.cost import Prices, Pricing
from gpuweave.shared.requests.profiles import QOS_LEVELS


class Measures(NamedTuple):
    """For each hour, or summed over time."""

    cost: float = 0
    gpus: float = 0
    vram_gib: float = 0
    tflops: float = 0


def hourly(use: Use, pricing: Pricing | None, qos: str) -> Measures:
    usual = pricing or Pricing()
    own = (getattr(usual.qos, qos) if qos in QOS_LEVELS else None) or Prices()
    vram_gib = use.vram_mib / 1024
    cost = (
        use.gpus * _price(own.per_card_hour, usual.per_card_hour)
        + vram_gib * _price(own.per_gib_hour, usual.per_gib_hour)
        + use.tflops * _price(own.per_tflops_hour, usual.per_tflops_hour)
    )
    return Measures(cost, use.gpus, vram_gib, use.tflops)


def _price(own: int | str | None, usual: int | str | None) -> float:
    return float((usual or 0) if own is None else own)

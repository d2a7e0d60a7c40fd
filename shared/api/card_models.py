"""Card model names, and the compute that each model has."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from gpuweave.shared.api.gpu_node import MAX_TFLOPS

# Dense FP16 TFLOPS with FP32 accumulation, on tensor cores where the card has them.
BUILT_IN_TFLOPS: Mapping[str, float] = {
    "P100": 18.7,
    "P100 SXM2": 21.2,
    "V100": 125,
    "V100 PCIe": 112,
    "V100S": 130,
    "T4": 65,
    "A2": 18,
    "A10": 125,
    "A10G": 70,
    "A16": 17.9,
    "A30": 165,
    "A40": 149.7,
    "A100": 312,
    "A800": 312,
    "L4": 121,
    "L20": 119.5,
    "L40": 181,
    "L40S": 362,
    "H20": 148,
    "H100": 989,
    "H100 NVL": 835,
    "H100 PCIe": 756,
    "H200": 989,
    "H200 NVL": 835,
    "H800": 989,
    "H800 PCIe": 756,
    "GH200": 989,
    "B200": 2250,
    "GB200": 2500,
    "RTX 3090": 71,
    "RTX 4090": 165.2,
    "RTX 5090": 209.5,
    "RTX A5000": 111.1,
    "RTX A6000": 154.8,
    "RTX 6000 Ada": 364,
}


@lru_cache(maxsize=4096)
def model_words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name.casefold()))


def model_matches(wanted: str, model: str) -> bool:
    """Whether every word of `wanted` is a whole word of `model`: A10 is never an A100."""
    words = model_words(wanted)
    return bool(words) and words <= model_words(model)


class ModelTable:
    """The built-in table, under an operator's own entries."""

    def __init__(self, extra: Mapping[str, str] | None = None) -> None:
        self.problems: list[str] = []
        own = {}
        for name, text in (extra or {}).items():
            try:
                own[name] = _tflops(text)
            except ValueError:
                self.problems.append(f"{name}: {text!r} is not a number of TFLOPS, such as 125")
        self._tables = (own, BUILT_IN_TFLOPS)
        self._known: dict[str, float | None] = {}

    def tflops(self, model: str) -> float | None:
        """The figure of the matching entry with the most words, or None for an unknown model."""
        if model not in self._known:
            matches = [
                (len(model_words(name)), -rank, tflops)
                for rank, table in enumerate(self._tables)
                for name, tflops in table.items()
                if model_matches(name, model)
            ]
            self._known[model] = max(matches)[2] if matches else None
        return self._known[model]


def _tflops(text: str) -> float:
    value = float(text)
    if math.isnan(value) or not 0.001 <= value <= MAX_TFLOPS:
        raise ValueError(text)
    return value

"""gpuweave's own keys, whether they come as a pod's annotations or in a bus message."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.requests.errors import RequestError, shown
from gpuweave.shared.requests.values import (
    LONGEST_VALUE,
    read_count,
    read_gflops,
    read_models,
    read_share_milli,
    read_vram_mib,
)

T = TypeVar("T")

_ABSOLUTE_KEYS = ("vram-request", "vram-limit", "tflops-request", "tflops-limit")
AMOUNT_KEYS = ("share", *_ABSOLUTE_KEYS, "gpu-count", "gpu-model")


class _Reading:
    """Reads one key after another, and collects what is wrong with them."""

    def __init__(self, values: Mapping[str, str], spell: Callable[[str], str]) -> None:
        self.problems: list[str] = []
        self._values = values
        self._spell = spell

    def quote(self, key: str) -> str:
        return f"{self._spell(key)}: {shown(self._values[key])}"

    def refuse(self, key: str, why: str) -> None:
        self.problems.append(f"{self.quote(key)} {why}")

    def value(self, key: str, read: Callable[[str], T]) -> T | None:
        if key not in self._values:
            return None
        try:
            if len(self._values[key]) > LONGEST_VALUE:
                raise ValueError(f"is too long: write at most {LONGEST_VALUE} characters")
            return read(self._values[key])
        except ValueError as error:
            self.refuse(key, str(error))
            return None

    def request_and_limit(
        self, resource: str, read: Callable[[str], int]
    ) -> tuple[int | None, int | None]:
        request_key, limit_key = f"{resource}-request", f"{resource}-limit"
        request, limit = self.value(request_key, read), self.value(limit_key, read)
        if limit is not None and request is not None and limit < request:
            self.refuse(
                limit_key, f"is under {self.quote(request_key)}: raise it, or lower the request"
            )
        elif limit == 0:
            self.refuse(limit_key, "allows nothing: raise it, or leave it out")
        return request, limit


def read_amounts(values: Mapping[str, str], spell: Callable[[str], str]) -> GpuRequest:
    """Reads the AMOUNT_KEYS of `values`. `spell` gives a key's name as its writer knows it."""
    if not any(key in values for key in AMOUNT_KEYS):
        keys = ", ".join(map(spell, ("share", "vram-request", "tflops-request")))
        raise RequestError([f"no GPU is asked for: set {keys} or {spell('gpu-count')}"])

    reading = _Reading(values, spell)
    share = reading.value("share", read_share_milli)
    vram, vram_limit = reading.request_and_limit("vram", read_vram_mib)
    gflops, gflops_limit = reading.request_and_limit("tflops", read_gflops)
    count = reading.value("gpu-count", read_count)
    models = reading.value("gpu-model", read_models)

    absolute = [key for key in _ABSOLUTE_KEYS if key in values]
    if absolute and "share" in values:
        others = " and ".join(map(reading.quote, absolute))
        reading.refuse("share", f"sets both memory and compute, so remove either it or {others}")
    if vram == 0 and "vram-limit" not in values:
        reading.refuse("vram-request", "asks for no memory: write 16Gi or the like")
    if gflops == 0 and not any(key in values for key in ("share", "vram-request", "vram-limit")):
        reading.refuse(
            "tflops-request", f"reserves nothing: raise it, or add {spell('vram-request')}"
        )
    if reading.problems:
        raise RequestError(reading.problems)

    return GpuRequest(
        count=count or 1,
        share_milli=0 if absolute else share or WHOLE_CARD,
        vram_mib=vram_limit or vram or 0,
        gflops=(gflops_limit or 0) if gflops is None else gflops,
        gflops_limit=gflops_limit or 0,
        models=models or (),
    )

"""gpuweave's own keys, whether they come as a pod's annotations or in a bus message."""

from collections.abc import Callable, Mapping

from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.fields import Fields, Notes
from gpuweave.shared.requests.values import (
    read_count,
    read_gflops,
    read_models,
    read_share_milli,
    read_vram_mib,
)

ABSOLUTE_KEYS = ("vram-request", "vram-limit", "tflops-request", "tflops-limit")
AMOUNT_KEYS = ("share", *ABSOLUTE_KEYS, "gpu-count", "gpu-model")


def read_amounts(values: Mapping[str, str], spell: Callable[[str], str]) -> GpuRequest:
    """Reads the AMOUNT_KEYS of `values`. `spell` gives a key's name as its writer knows it."""
    if not any(key in values for key in AMOUNT_KEYS):
        keys = ", ".join(map(spell, ("share", "vram-request", "tflops-request")))
        raise RequestError([f"no GPU is asked for: set {keys} or {spell('gpu-count')}"])

    fields = Fields(values, Notes.empty(), spell)
    share = fields.value("share", read_share_milli)
    vram, vram_limit = fields.request_and_limit("vram", read_vram_mib)
    gflops, gflops_limit = fields.request_and_limit("tflops", read_gflops)
    count = fields.value("gpu-count", read_count)
    models = fields.value("gpu-model", read_models)

    absolute = [key for key in ABSOLUTE_KEYS if key in values]
    if absolute and "share" in values:
        others = " and ".join(map(fields.quote, absolute))
        fields.refuse("share", f"sets both memory and compute, so remove either it or {others}")
    if vram == 0 and "vram-limit" not in values:
        fields.refuse("vram-request", "asks for no memory: write 16Gi or the like")
    if gflops == 0 and not any(key in values for key in ("share", "vram-request", "vram-limit")):
        fields.refuse(
            "tflops-request", f"reserves nothing: raise it, or add {spell('vram-request')}"
        )
    if fields.notes.problems:
        raise RequestError(fields.notes.problems)

    return GpuRequest(
        count=count or 1,
        share_milli=0 if absolute else share or WHOLE_CARD,
        vram_mib=vram_limit or vram or 0,
        gflops=(gflops_limit or 0) if gflops is None else gflops,
        gflops_limit=gflops_limit or 0,
        models=models or (),
    )

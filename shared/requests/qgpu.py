"""qGPU's resources: totals over a container's cards, in percent of a card and in GiB."""

import math

from gpuweave.shared.api.gpu_node import MAX_CARDS, MAX_VRAM_MIB
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.requests.fields import Fields
from gpuweave.shared.requests.grants import whole_cards
from gpuweave.shared.requests.values import read_whole

_CORE = "tke.cloud.tencent.com/qgpu-core"
_MEMORY = "tke.cloud.tencent.com/qgpu-memory"
_GREEDY = "tke.cloud.tencent.com/qgpu-core-greedy"
RESOURCES = (_CORE, _MEMORY, _GREEDY)


def read_container(fields: Fields) -> GpuRequest | None:
    core = fields.value(_CORE, lambda text: read_whole(text, "percent", MAX_CARDS * 100)) or 0
    greedy = fields.value(_GREEDY, lambda text: read_whole(text, "percent", 100)) or 0
    count = max(1, math.ceil(core / 100))
    gib = fields.value(_MEMORY, lambda text: read_whole(text, "GiB", count * MAX_VRAM_MIB // 1024))
    if greedy and (core or not gib):
        fields.refuse(_GREEDY, f"reserves nothing: write it beside {_MEMORY}, without {_CORE}")
    elif greedy:
        fields.warn(_GREEDY, "only caps compute: the pod does not yield to others on its card")
    if core == count * 100:
        return whole_cards(count)
    if not (core or gib):
        return None
    compute_milli = core // count * 10
    return GpuRequest(
        count=count,
        vram_mib=max(1, gib // count) * 1024 if gib else 0,
        compute_milli=compute_milli,
        compute_limit_milli=compute_milli or greedy * 10,
    )

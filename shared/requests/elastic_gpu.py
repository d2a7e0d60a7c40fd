"""elastic-gpu's resources: percent of a card, and MiB."""

from collections.abc import Callable

from gpuweave.shared.api.gpu_node import MAX_CARDS
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.requests.fields import Fields
from gpuweave.shared.requests.grants import whole_cards
from gpuweave.shared.requests.values import read_mib, read_whole

# Its manual gives one domain, and its code the other.
_CORE = ("elasticgpu.io/gpu-core", "elasticgpu.com/gpu-core")
_MEMORY = ("elasticgpu.io/gpu-memory", "elasticgpu.com/gpu-memory")
RESOURCES = (*_CORE, *_MEMORY)


def read_container(fields: Fields) -> GpuRequest | None:
    core_key, core = _either(fields, _CORE, _read_core)
    _, mib = _either(fields, _MEMORY, read_mib)
    if core >= 100:
        if core % 100:
            fields.warn(core_key, f"counts as {core // 100 * 100}: above 100, cards are whole")
        return whole_cards(core // 100)
    if not (core or mib):
        return None
    if not mib:
        fields.warn(core_key, f"also takes {core}% of the card's memory: set {_MEMORY[0]}")
    return GpuRequest(vram_mib=mib, compute_milli=core * 10, compute_limit_milli=core * 10)


def _read_core(text: str) -> int:
    return read_whole(text, "percent", MAX_CARDS * 100)


def _either(fields: Fields, keys: tuple[str, str], read: Callable[[str], int]) -> tuple[str, int]:
    first, second = (fields.value(key, read) for key in keys)
    if first is None:
        return keys[1], second or 0
    if second not in (None, first):
        fields.refuse(keys[0], f"disagrees with {fields.quote(keys[1])}: remove one")
    return keys[0], first

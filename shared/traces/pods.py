"""The pod list: `name, cpu_milli, memory_mib, num_gpu, gpu_milli`, and optionally `gpu_spec`."""

import re
from pathlib import Path
from typing import NamedTuple

from gpuweave.shared.api.card_models import model_words
from gpuweave.shared.api.gpu_node import MAX_CARDS
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.placement.demand import Demand, resource_needs
from gpuweave.shared.traces.amounts import cpu_and_memory
from gpuweave.shared.traces.table import Row, read_rows

_REQUIRED = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")


class TracePod(NamedTuple):
    name: str
    demand: Demand


def read_pods(path: Path) -> list[TracePod]:
    """Raises TraceError. Names may repeat: each row is a pod of its own."""
    pods = []
    for row in read_rows(path, _REQUIRED, ("gpu_spec",)):
        if not row.text("name"):
            raise row.error("name", "give the pod a name")
        resources = resource_needs(cpu_and_memory(row) | {"pods": 1})
        pods.append(TracePod(row.text("name"), Demand(resources=resources, gpu=_request(row))))
    return pods


def _request(row: Row) -> GpuRequest | None:
    count = row.number("num_gpu", 0, MAX_CARDS)
    if not count:
        return None
    share = row.number("gpu_milli", 1, WHOLE_CARD, ": thousandths of each card, 500 for a half")
    return GpuRequest(count=count, share_milli=share, models=_models(row))


def _models(row: Row) -> tuple[str, ...]:
    if not row.has("gpu_spec"):
        return ()
    names = {name.strip() for name in re.split(r"[|,;]", row.text("gpu_spec")) if model_words(name)}
    if not names:
        raise row.error("gpu_spec", "name the allowed models, such as T4|A10, or leave it empty")
    return tuple(sorted(names))

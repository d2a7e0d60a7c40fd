"""The node list: `sn, cpu_milli, memory_mib, gpu, model`, and optionally `vram_mib`."""

import re
from pathlib import Path
from uuid import NAMESPACE_DNS, uuid5

from gpuweave.shared.api.card_models import ModelTable, model_matches, model_words
from gpuweave.shared.api.gpu_node import MAX_CARDS, MAX_VRAM_MIB
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.machine import Card, CardKind, Machine
from gpuweave.shared.traces.amounts import cpu_and_memory
from gpuweave.shared.traces.table import Row, TraceError, read_rows

KUBELET_MAX_PODS = 110
DEFAULT_VRAM_MIB = 16384
_VRAM_GIB = {
    "A10": 24,
    "A10G": 24,
    "A30": 24,
    "A40": 48,
    "A100": 80,
    "H100": 80,
    "H200": 141,
    "L4": 24,
    "L40": 48,
    "L40S": 48,
    "V100M32": 32,
}
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NODE_NAME = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*")


def read_nodes(path: Path, max_pods: int = KUBELET_MAX_PODS) -> list[Machine]:
    """Raises TraceError. A card's UUID depends only on its node's name and its index."""
    table = ModelTable()
    lines: dict[str, int] = {}
    machines = []
    for row in read_rows(path, ("sn", "cpu_milli", "memory_mib", "gpu", "model"), ("vram_mib",)):
        name = row.text("sn")
        if not _NODE_NAME.fullmatch(name):
            fix = "write a Kubernetes node name, of lower-case letters, digits, '-' and '.'"
            raise row.error("sn", fix)
        if lines.setdefault(name, row.line) != row.line:
            raise row.error("sn", f"line {lines[name]} has that name too. Rename or remove one")
        allocatable = cpu_and_memory(row) | {"pods": max_pods}
        machines.append(Machine(name=name, allocatable=allocatable, cards=_cards(row, table)))
    if not machines:
        raise TraceError(f"{path} lists no node. Add a row below the header")
    return machines


def _cards(row: Row, table: ModelTable) -> tuple[Card, ...]:
    count, model = row.number("gpu", 0, MAX_CARDS), " ".join(row.text("model").split())
    if not count:
        return ()
    if not row.has("model") or not model_words(model) or len(model) > 128:
        raise row.error("model", "name the cards' model in at most 128 characters, such as T4")
    kind = CardKind(model, _vram_mib(row, model), round((table.tflops(model) or 0) * 1000))
    uuids = (uuid5(NAMESPACE_DNS, f"{index}.{row.text('sn')}") for index in range(count))
    return tuple(Card(f"GPU-{uuid}", index, kind) for index, uuid in enumerate(uuids))


def _vram_mib(row: Row, model: str) -> int:
    if row.has("vram_mib"):
        # With less than one MiB to a thousandth, shares that add up to a card would not fit it.
        return row.number("vram_mib", WHOLE_CARD, MAX_VRAM_MIB, ": the unit is MiB")
    if stated := re.search(r"\b([1-9]\d{0,2}) ?Gi?B\b", model, re.IGNORECASE):
        return int(stated[1]) * 1024
    known = (gib * 1024 for name, gib in _VRAM_GIB.items() if model_matches(name, model))
    return next(known, DEFAULT_VRAM_MIB)

"""The Binding that carries a grant. No I/O."""

from collections.abc import Sequence
from typing import Any

from gpuweave.shared.api import grant, names
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.placement.cards import compute_milli
from gpuweave.shared.placement.machine import CardKind, Machine


def grant_annotations(
    request: GpuRequest, slices: Sequence[Slice], machine: Machine, cdi_prefix: str
) -> dict[str, str]:
    """The grant, and the value of each variable in each container that shares it."""
    kinds = {card.uuid: card.kind for card in machine.cards}
    # One value serves all of a container's cards, so it is the tightest of them.
    fraction = min(part.vram_mib * 10**6 // kinds[part.uuid].vram_mib for part in slices) / 10**6
    compute_cap = min(_compute_cap(request, part, kinds[part.uuid]) for part in slices)
    values = {
        grant.VISIBLE_DEVICES: ",".join(cdi_prefix + part.uuid for part in slices),
        grant.MEMORY_FRACTION: f"{max(fraction, 1e-6):f}".rstrip("0").rstrip("."),
        grant.MEMORY_LIMIT: f"{min(part.vram_mib for part in slices)}m",
        # Whole percent, rounded up: 0 would mean no cap.
        grant.COMPUTE_LIMIT: str(-(-compute_cap // 10)),
    }
    return {
        names.ALLOCATION: grant.encode_grant(slices),
        **{
            names.env_annotation(container, variable): value
            for container in request.containers
            for variable, value in values.items()
        },
    }


def _compute_cap(request: GpuRequest, part: Slice, kind: CardKind) -> int:
    if request.gflops_limit and kind.gflops:
        return min(compute_milli(request.gflops_limit, kind), WHOLE_CARD)
    return part.compute_milli or WHOLE_CARD


def binding(pod: Pod, node: str, annotations: dict[str, str]) -> dict[str, Any]:
    """It lands only on this very version of this very pod."""
    metadata = pod.metadata
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {
            "name": metadata.name,
            "uid": metadata.uid,
            "resourceVersion": metadata.resource_version,
            "annotations": annotations,
        },
        "target": {"kind": "Node", "name": node},
    }

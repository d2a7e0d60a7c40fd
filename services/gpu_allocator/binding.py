"""The Binding that carries a grant. No I/O."""

from collections.abc import Sequence
from typing import Any

from gpuweave.shared.api import grant, names
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest, Requests
from gpuweave.shared.placement.machine import CardKind, Machine
from gpuweave.shared.placement.needs import compute_milli


def grant_annotations(
    requests: Requests,
    slices: Sequence[Slice],
    machine: Machine,
    cdi_prefix: str,
    mps: bool = False,
) -> dict[str, str]:
    """The grant, and the value of each variable in each container that has a part in it."""
    kinds = {card.uuid: card.kind for card in machine.cards}
    by_containers = {request.containers: request for request in requests}
    # By container, then card: its memory, and its cap on compute.
    seen: dict[str, dict[str, tuple[int, int]]] = {}
    for part in slices:
        cap = _compute_cap(by_containers.get(part.containers, requests[0]), part, kinds[part.uuid])
        for container in part.containers:
            vram, compute = seen.setdefault(container, {}).get(part.uuid, (0, 0))
            seen[container][part.uuid] = vram + part.vram_mib, min(compute + cap, WHOLE_CARD)
    annotations = {names.ALLOCATION: grant.encode_grant(slices)}
    for container, cards in seen.items():
        variables = _variables(cards, kinds, cdi_prefix)
        if mps:
            limits = (f"{uuid}={vram}M" for uuid, (vram, _) in cards.items())
            variables[grant.MPS_MEMORY_LIMIT] = ",".join(limits)
            variables[grant.MPS_THREAD_LIMIT] = variables[grant.COMPUTE_LIMIT]
        for variable, value in variables.items():
            annotations[names.env_annotation(container, variable)] = value
    return annotations


def uses_mps(pod: Pod) -> bool:
    return any(volume.get("name") == grant.MPS_VOLUME for volume in pod.spec.volumes)


def dpu_annotations(pod: Pod, machine: Machine) -> dict[str, str]:
    containers = pod.spec.containers
    keys = (names.env_annotation(container.name, names.DPU_VARIABLE) for container in containers)
    return dict.fromkeys((names.DPU_NAME, *keys), machine.labels.get(names.DPU, ""))


def _variables(
    cards: dict[str, tuple[int, int]], kinds: dict[str, CardKind], cdi_prefix: str
) -> dict[str, str]:
    """One value serves all of a container's cards, so it is the tightest of them."""
    millionths = min(vram * 10**6 // kinds[uuid].vram_mib for uuid, (vram, _) in cards.items())
    vram, compute = map(min, zip(*cards.values(), strict=True))
    return {
        grant.VISIBLE_DEVICES: ",".join(cdi_prefix + uuid for uuid in cards),
        grant.MEMORY_FRACTION: f"{max(millionths, 1) / 10**6:f}".rstrip("0").rstrip("."),
        grant.MEMORY_LIMIT: f"{vram}m",
        # Whole percent, rounded up: 0 would mean no cap.
        grant.COMPUTE_LIMIT: str(-(-compute // 10)),
    }


def _compute_cap(request: GpuRequest, part: Slice, kind: CardKind) -> int:
    by_gflops = compute_milli(request.gflops_limit, kind) if kind.gflops else 0
    cap = max(by_gflops, request.compute_limit_milli, part.compute_milli)
    return min(cap, WHOLE_CARD) or WHOLE_CARD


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

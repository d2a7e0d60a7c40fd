"""What a pod or a claim needs. Equal demands fit the same nodes, so they are decided as a class."""

from collections.abc import Mapping

from msgspec import Struct

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod, Toleration
from gpuweave.shared.api.request import GpuRequest, decode_request
from gpuweave.shared.placement.resources import pod_resources


class Demand(Struct, frozen=True, gc=False, cache_hash=True):
    resources: tuple[tuple[str, int], ...] = ()
    """Positive amounts, by name: see `resource_needs`."""
    gpu: GpuRequest | None = None
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()


def resource_needs(amounts: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(item for item in amounts.items() if item[1] > 0))


def demand_of(pod: Pod) -> Demand:
    """Raises ValueError if the pod's stored request cannot be read."""
    stored = pod.metadata.annotations.get(names.REQUEST)
    spec = pod.spec
    return Demand(
        resources=resource_needs(pod_resources(pod)),
        gpu=None if stored is None else decode_request(stored),
        node_selector=tuple(sorted(spec.node_selector.items())) if spec.node_selector else (),
        tolerations=spec.tolerations,
    )

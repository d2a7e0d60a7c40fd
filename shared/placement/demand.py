"""What a pod or a claim needs. Equal demands fit the same nodes, so they are decided as a class."""

from collections.abc import Mapping

from msgspec import Struct

from gpuweave.shared.api import names
from gpuweave.shared.api.affinity import NodeAffinity
from gpuweave.shared.api.gang import stated_size
from gpuweave.shared.api.pod import Pod, Toleration
from gpuweave.shared.api.request import GpuRequest, Requests, decode_requests
from gpuweave.shared.placement.holder import HostPort, Token, host_ports, service_of, tokens_of
from gpuweave.shared.placement.relations import Relations, relations_of
from gpuweave.shared.placement.resources import pod_resources
from gpuweave.shared.placement.scope import Scope, scope_of
from gpuweave.shared.placement.unsupported import unsupported_message, unsupported_rules
from gpuweave.shared.placement.volumes.needs import PodVolumes, volumes_of


class Demand(Struct, frozen=True, gc=False, cache_hash=True):
    resources: tuple[tuple[str, int], ...] = ()
    """Positive amounts, by name: see `resource_needs`."""
    gpu: GpuRequest | None = None
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_affinity: NodeAffinity | None = None
    host_ports: tuple[HostPort, ...] = ()
    namespace: str = ""
    """Empty for a claim, which no rule about pods applies to."""
    labels: tuple[tuple[str, str], ...] = ()
    relations: Relations | None = None
    volumes: PodVolumes | None = None
    service: str = ""
    priority: int = 0
    preempts: bool = False
    more_gpus: Requests = ()
    """The grants beside `gpu`, which is the largest."""
    payer: str = ""
    """The namespace whose quotas apply."""
    scope: Scope = ()
    tokens: tuple[Token, ...] = ()
    needs_dpu: bool = False
    pool: str = ""
    """Empty for any."""

    @property
    def requests(self) -> Requests:
        return (self.gpu, *self.more_gpus) if self.gpu else ()

    @property
    def draws(self) -> bool:
        """Whether its room comes from an EGPU, and not from the free room of cards."""
        return self.gpu is not None and bool(self.gpu.egpu)


def resource_needs(amounts: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(item for item in amounts.items() if item[1] > 0))


def demand_of(pod: Pod) -> Demand:
    """Raises ValueError, with a message for the pod's owner, if we cannot place such a pod."""
    if fields := unsupported_rules(pod):
        raise ValueError(unsupported_message(fields))
    stated_size(pod.metadata)
    stored = pod.metadata.annotations.get(names.REQUEST)
    try:
        requests = sorted(decode_requests(stored), key=_size, reverse=True) if stored else []
    except ValueError as error:
        raise ValueError(
            f"{names.REQUEST} cannot be read ({error}). Create the pod again"
        ) from None
    spec = pod.spec
    return Demand(
        resources=resource_needs(pod_resources(pod)),
        gpu=requests[0] if requests else None,
        more_gpus=tuple(requests[1:]),
        node_selector=tuple(sorted(spec.node_selector.items())) if spec.node_selector else (),
        tolerations=spec.tolerations,
        node_affinity=spec.affinity.node_affinity if spec.affinity else None,
        host_ports=host_ports(pod),
        namespace=pod.metadata.namespace,
        labels=tuple(sorted(pod.metadata.labels.items())),
        relations=relations_of(pod),
        volumes=volumes_of(pod),
        service=service_of(pod),
        priority=spec.priority,
        preempts=spec.preemption_policy != "Never",
        payer=pod.metadata.namespace,
        scope=scope_of(pod),
        tokens=tokens_of(pod),
        pool=pod.metadata.annotations.get(names.POOL, "").strip(),
        needs_dpu=names.DPU in pod.metadata.annotations,
    )


def _size(request: GpuRequest) -> tuple[int, ...]:
    fraction = max(request.share_milli, request.vram_milli, request.compute_milli)
    return request.count, fraction, request.vram_mib, request.gflops

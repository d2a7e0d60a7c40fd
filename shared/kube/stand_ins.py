"""What takes the place of an object that cannot be read, where its absence would free something."""

from contextlib import suppress
from typing import TypeVar, cast

import msgspec

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.egpu import Egpu, EgpuCapacity, EgpuResources, EgpuSpec, EgpuStatus
from gpuweave.shared.api.gpu_node import GpuNode
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.meta import KubeObject, Record
from gpuweave.shared.api.pod import Container, Pod, PodSpec, PodStatus, Resources, SchedulingGate
from gpuweave.shared.api.quota import GpuQuota, GpuQuotaSpec, Totals

T = TypeVar("T", bound=Record)

_ALL_OF_A_NODE = Resources({"cpu": "1E", "memory": "1E"})


class _Spec(Record, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""


class _Status(Record, frozen=True):
    phase: str = ""
    gpus: tuple[Slice, ...] = ()


class _Outline(KubeObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _Containers(Record, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()


class _WithContainers(Record, frozen=True):
    spec: _Containers = _Containers()


def stand_in(raw: bytes | msgspec.Raw, type_: type[T]) -> T | None:
    """None for the other kinds, of which a cache keeps the last version that it could read."""
    with suppress(msgspec.ValidationError):
        return cast(T | None, _stand_in(raw, type_))
    return None


def stand_in_for(item: T) -> T | None:
    has_one = isinstance(item, GpuQuota | GpuNode | Pod | Egpu)
    return stand_in(msgspec.json.encode(item), type(item)) if has_one else None


def _stand_in(raw: bytes | msgspec.Raw, type_: type[Record]) -> KubeObject | None:
    if type_ is GpuQuota:
        metadata = decode_json(raw, KubeObject).metadata
        return GpuQuota(metadata, GpuQuotaSpec(Totals(vram=0, tflops=0, gpus=0, pods=0)))
    if type_ is GpuNode:
        return GpuNode(decode_json(raw, KubeObject).metadata)
    if type_ is Pod:
        # Bound, it keeps its grant, host ports and devices, and leaves no CPU to others.
        # Unbound, it is not placed.
        pod, running = decode_json(raw, _Outline), _Containers()
        if pod.spec.node_name:
            with suppress(msgspec.ValidationError):
                running = decode_json(raw, _WithContainers).spec
        spec = PodSpec(
            containers=running.containers,
            init_containers=running.init_containers,
            resources=_ALL_OF_A_NODE,
            node_name=pod.spec.node_name,
            scheduler_name=pod.spec.scheduler_name,
            scheduling_gates=(SchedulingGate("unreadable"),),
        )
        return Pod(pod.metadata, spec, PodStatus(pod.status.phase))
    if type_ is Egpu and (egpu := decode_json(raw, _Outline)).status.gpus:
        held = egpu.status.gpus
        uuids, resources = tuple(part.uuid for part in held), EgpuResources(EgpuCapacity())
        return Egpu(
            egpu.metadata, EgpuSpec(egpu.spec.node_name, uuids, resources), EgpuStatus(gpus=held)
        )
    return None

"""What containers ask through `resources`, before or after admission has taken them out."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from gpuweave.shared.api import names
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.requests import elastic_gpu, hami, qgpu
from gpuweave.shared.requests.errors import shown
from gpuweave.shared.requests.fields import Fields, Notes
from gpuweave.shared.requests.grants import Needs
from gpuweave.shared.requests.keys import TAKEN_RESOURCES

Written = dict[str, dict[str, str]]
"""Quantities by container and resource."""

_DIALECTS = (
    (hami.RESOURCES, hami.read_container),
    (qgpu.RESOURCES, qgpu.read_container),
    (elastic_gpu.RESOURCES, elastic_gpu.read_container),
)
RESOURCES = frozenset(resource for resources, _ in _DIALECTS for resource in resources)
_DEVICE_PLUGIN_PREFIXES = (names.NATIVE_GPU, "nvidia.com/mig-")


def written_resources(pod: Pod, notes: Notes) -> Written:
    """What a container says itself beats the record of what was taken from it."""
    written = _recorded(pod, notes)
    for container in (*pod.spec.init_containers, *pod.spec.containers):
        for amounts in (container.resources.requests, container.resources.limits):
            for resource in RESOURCES.intersection(amounts):
                written.setdefault(container.name, {})[resource] = amounts[resource]
    return written


def encode_written(written: Written) -> str:
    return msgspec.json.encode(written, order="sorted").decode()


def container_needs(written: Written, notes: Notes) -> Needs:
    needs = {}
    for name, amounts in written.items():
        need, found = _read_container(name, tuple(sorted(amounts.items())))
        notes.problems.extend(found.problems)
        notes.warnings.extend(found.warnings)
        if need is not None:
            needs[name] = need
    return needs


def quote_resources(container: str, amounts: Mapping[str, str]) -> str:
    quoted = ", ".join(f"{resource}: {shown(amounts[resource])}" for resource in sorted(amounts))
    return f"{quoted} in container {shown(container)}"


def device_plugin_problems(pod: Pod) -> list[str]:
    """MIG devices and time slices are the device plugin's, and we serve no node that it does."""
    return [
        f"{quote_resources(container.name, {resource: quantity})} asks the device plugin, which "
        f"cannot serve a pod of gpuweave: remove it and use {names.PREFIX}vram-request"
        for container in (*pod.spec.init_containers, *pod.spec.containers)
        for resource, quantity in (
            container.resources.requests | container.resources.limits
        ).items()
        if resource.startswith(_DEVICE_PLUGIN_PREFIXES)
        and resource not in RESOURCES
        and resource != names.MARKER_RESOURCE
        and quantity != "0"
    ]


def _recorded(pod: Pod, notes: Notes) -> Written:
    if (text := pod.metadata.annotations.get(TAKEN_RESOURCES)) is None:
        return {}
    present = {container.name for container in (*pod.spec.init_containers, *pod.spec.containers)}
    try:
        written = decode_json(text, Written)
    except msgspec.MsgspecError:
        fault = "cannot be read"
    else:
        strays = written.keys() - present
        strays.update(key for amounts in written.values() for key in amounts.keys() - RESOURCES)
        if not strays:
            return written
        fault = f"names {shown(min(strays))}, which is no container of this pod or GPU resource"
    Fields(pod.metadata.annotations, notes).refuse(
        TAKEN_RESOURCES, f"{fault}: remove it, and write the containers' GPU resources again"
    )
    return {}


# Exact arithmetic is slow, and the replicas of a workload all ask alike.
@lru_cache(maxsize=4096)
def _read_container(
    name: str, amounts: tuple[tuple[str, str], ...]
) -> tuple[GpuRequest | None, Notes]:
    fields = Fields(dict(amounts), Notes.empty(), lambda key: f"container {shown(name)}, {key}")
    needs = {read(fields) for _, read in _DIALECTS} - {None}
    if len(needs) > 1:
        fields.notes.problems.append(
            f"{quote_resources(name, fields.values)} are for different systems and disagree: "
            "keep those of one"
        )
    return next(iter(needs), None), fields.notes

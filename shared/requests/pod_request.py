"""All that a pod asks of us. The stored request is never read here: it is this module's output."""

from functools import lru_cache

from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.gang import stated_size
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.requests.containers import default_container, named_containers
from gpuweave.shared.requests.errors import RequestError, shown
from gpuweave.shared.requests.keys import (
    ENABLED_LABEL,
    INJECT_CONTAINER,
    PLACEMENT_KEYS,
    QOS,
    key_problems,
    own_values,
)
from gpuweave.shared.requests.native import AMOUNT_KEYS, read_amounts

QOS_LEVELS = ("low", "medium", "high", "critical")
_DEVICE_PLUGIN_RESOURCES = (names.NATIVE_GPU, "nvidia.com/mig-")


def opts_out(pod: Pod) -> bool:
    """A pod that names our scheduler is ours whatever its labels say."""
    disabled = pod.metadata.labels.get(ENABLED_LABEL) == "false"
    return disabled and pod.spec.scheduler_name != names.SCHEDULER


def read_request(pod: Pod) -> GpuRequest | None:
    """None if the pod asks for no GPU of ours. Raises RequestError."""
    if opts_out(pod):
        return None
    values = own_values(pod.metadata)
    problems = key_problems(values, pod.metadata.labels)
    amounts = tuple((key, values[key]) for key in AMOUNT_KEYS if key in values)

    request = None
    # Beside a misspelt key, "no GPU is asked for" would only mislead.
    if amounts or (INJECT_CONTAINER in values and not problems):
        try:
            request = _read_amounts(amounts)
        except RequestError as error:
            problems += error.problems

    containers = default_container(pod)
    if (listed := values.get(INJECT_CONTAINER)) is not None:
        try:
            containers = named_containers(pod, listed)
        except ValueError as error:
            problems.append(f"{_spell(INJECT_CONTAINER)}: {shown(listed)} {error}")

    if amounts or is_placed_by_us(pod):
        problems += _device_plugin_problems(pod) + _placement_key_problems(pod)
    if problems:
        raise RequestError(problems)
    return None if request is None else replace(request, containers=containers)


def is_placed_by_us(pod: Pod) -> bool:
    """Whether the pod is ours even with no GPU request."""
    annotations = pod.metadata.annotations
    return pod.spec.scheduler_name == names.SCHEDULER or any(
        _spell(key) in annotations for key in PLACEMENT_KEYS
    )


def qos_of(pod: Pod) -> str | None:
    written = pod.metadata.annotations.get(_spell(QOS))
    return None if written is None else written.strip().lower()


def _placement_key_problems(pod: Pod) -> list[str]:
    problems = []
    if (qos := qos_of(pod)) is not None and qos not in QOS_LEVELS:
        problems.append(
            f"{_spell(QOS)}: {shown(qos)} is not a level: write {', '.join(QOS_LEVELS)}"
        )
    try:
        stated_size(pod.metadata)
    except ValueError as error:
        problems.append(str(error))
    return problems


def _spell(key: str) -> str:
    return names.PREFIX + key


# Exact arithmetic is slow, and the replicas of a workload all ask alike.
@lru_cache(maxsize=4096)
def _read_amounts(amounts: tuple[tuple[str, str], ...]) -> GpuRequest:
    return read_amounts(dict(amounts), _spell)


def _device_plugin_problems(pod: Pod) -> list[str]:
    return [
        f"{resource}: {shown(quantity)} in container {shown(container.name)} asks the device "
        f"plugin, which cannot serve a pod of gpuweave: remove it and use {_spell('gpu-count')}"
        for container in (*pod.spec.init_containers, *pod.spec.containers)
        for resource, quantity in (
            container.resources.requests | container.resources.limits
        ).items()
        if resource.startswith(_DEVICE_PLUGIN_RESOURCES) and quantity != "0"
    ]

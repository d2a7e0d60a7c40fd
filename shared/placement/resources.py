"""What a pod takes from its node, by Kubernetes' own formula."""

from collections.abc import Mapping

from gpuweave.shared.api.names import MARKER_RESOURCE
from gpuweave.shared.api.pod import Container, ContainerStatus, Pod
from gpuweave.shared.api.quantity import resource_amount

Amounts = dict[str, int]


def pod_resources(pod: Pod) -> Amounts:
    """Per resource, the larger of the running containers' sum and the peak while initialising.

    Pod-level requests replace that, and overhead comes last. Every pod takes one of `pods`.
    """
    spec, status = pod.spec, pod.status
    statuses = {s.name: s for s in (*status.container_statuses, *status.init_container_statuses)}
    resize = status.condition("PodResizePending") if statuses else None
    resize_refused = resize is not None and resize.reason == "Infeasible"

    def requests(container: Container) -> Amounts:
        return _container_resources(container, statuses.get(container.name), resize_refused)

    total: Amounts = {}
    peak: Amounts = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            _add(total, requests(container))
        else:
            _raise(peak, _add(_amounts(container.resources.requests), total))
    for container in spec.containers:
        _add(total, requests(container))
    _raise(total, peak)
    if spec.resources is not None:
        total |= _amounts(spec.resources.requests)
    if spec.overhead:
        _add(total, _amounts(spec.overhead))
    total["pods"] = 1
    total.pop(MARKER_RESOURCE, None)
    return total


def _container_resources(
    container: Container, status: ContainerStatus | None, resize_refused: bool
) -> Amounts:
    """While a resize is under way, the container may hold its old amounts or its new ones."""
    if status is None or status.resources is None:
        return _amounts(container.resources.requests)
    held = _amounts(status.resources.requests)
    _raise(held, _amounts(status.allocated_resources or {}))
    if not resize_refused:
        _raise(held, _amounts(container.resources.requests))
    return held


def _amounts(quantities: Mapping[str, str]) -> Amounts:
    return {name: resource_amount(name, text) for name, text in quantities.items()}


def _add(total: Amounts, more: Amounts) -> Amounts:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise(total: Amounts, floor: Amounts) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)

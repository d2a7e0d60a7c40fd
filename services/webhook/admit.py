"""What admission does to a pod. Pure, and idempotent: its own output needs no further patch."""

from collections.abc import Mapping
from typing import NamedTuple

from gpuweave.services.webhook.devices import device_problems, mount_problems, privileged
from gpuweave.services.webhook.environment import NO_CARDS, grant_variables, set_variables
from gpuweave.services.webhook.patch import Admission, add, edit_annotations, remove
from gpuweave.services.webhook.pod import ReviewedPod, ReviewedSpec
from gpuweave.services.webhook.priority import set_priority
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Toleration
from gpuweave.shared.api.request import GpuRequest, encode_request
from gpuweave.shared.placement.unsupported import unsupported_message, unsupported_rules
from gpuweave.shared.requests.errors import RequestError, shown
from gpuweave.shared.requests.keys import ENABLED_LABEL, own_values
from gpuweave.shared.requests.pod_request import is_placed_by_us, opts_out, read_request

# The API server fills in its default before we see the pod, so that name means "unset".
_OUR_SCHEDULERS = ("", "default-scheduler", names.SCHEDULER)
_GPU_TOLERATION = Toleration(key=names.NATIVE_GPU, operator="Exists", effect="NoSchedule")
_GRANT_ANNOTATIONS = (names.ALLOCATION, names.FENCE)
_ENV_ANNOTATION = f".{names.ENV_DOMAIN}/"


class Defaults(NamedTuple):
    """What the operator gives pods that do not say."""

    runtime_class: str
    qos_classes: Mapping[str, str] = {}


def admit_pod(pod: ReviewedPod, defaults: Defaults, traceparent: str | None) -> Admission:
    """Raises RequestError to refuse the pod."""
    if opts_out(pod):
        ignored = f"the label {ENABLED_LABEL}=false is set, so gpuweave gives this pod no GPU"
        return Admission([], [ignored] if own_values(pod.metadata) else [])

    admission = Admission([], [])
    problems: list[str] = []
    request = None
    try:
        request = read_request(pod)
    except RequestError as error:
        problems += error.problems
    if not (request or problems or is_placed_by_us(pod)):
        _annotate(admission, pod, None, None)
        return admission
    if problems := problems + _placement_problems(pod) + device_problems(pod):
        raise RequestError(problems)

    _annotate(admission, pod, request, traceparent)
    _route(admission, pod.spec, request, defaults.runtime_class)
    set_priority(admission, pod, defaults.qos_classes)
    _inject(admission, pod.spec, request)
    return admission


def admit_ephemeral_containers(pod: ReviewedPod, before: ReviewedPod) -> Admission:
    """Keeps the cards from the containers that `kubectl debug` adds. Raises RequestError."""
    admission = Admission([], [])
    if pod.spec.scheduler_name != names.SCHEDULER:
        return admission
    known = {container.name for container in before.spec.ephemeral_containers}
    added = {
        f"/spec/ephemeralContainers/{index}": container
        for index, container in enumerate(pod.spec.ephemeral_containers)
        if container.name not in known
    }
    problems = mount_problems(added.values())
    problems += (f"{fact}: debug with --profile=general" for fact in privileged(added.values()))
    if problems:
        raise RequestError(problems)
    for path, container in added.items():
        set_variables(admission, path, container, NO_CARDS)
    return admission


def _placement_problems(pod: ReviewedPod) -> list[str]:
    spec = pod.spec
    problems = []
    if spec.scheduler_name not in _OUR_SCHEDULERS:
        problems.append(
            f"spec.schedulerName: {shown(spec.scheduler_name)} cannot grant a gpuweave request: "
            f"remove it, or write {names.SCHEDULER}"
        )
    if spec.node_name and not _is_saved_copy(pod):
        problems.append(
            f"spec.nodeName: {shown(spec.node_name)} would skip the scheduler that grants cards: "
            f"use a node selector, as in nodeSelector: {{kubernetes.io/hostname: {spec.node_name}}}"
        )
    if rules := unsupported_rules(pod):
        problems.append(unsupported_message(rules))
    return problems


def _is_saved_copy(pod: ReviewedPod) -> bool:
    """Whether the node was our choice for an earlier pod, not this pod's author's."""
    was_bound = names.ALLOCATION in pod.metadata.annotations or pod.status.condition("PodScheduled")
    return pod.spec.scheduler_name == names.SCHEDULER and bool(was_bound)


def _annotate(
    admission: Admission, pod: ReviewedPod, request: GpuRequest | None, traceparent: str | None
) -> None:
    present = pod.metadata.annotations
    wanted = {names.TRACEPARENT: traceparent} if traceparent else {}
    stale = [key for key in present if key in _GRANT_ANNOTATIONS or _ENV_ANNOTATION in key]
    if request is not None:
        wanted[names.REQUEST] = encode_request(request)
    elif names.REQUEST in present:
        stale.append(names.REQUEST)
        admission.warnings.append(
            f"{names.REQUEST} is written by gpuweave, so yours is dropped and the pod gets no GPU: "
            f"ask with {names.PREFIX}share or {names.PREFIX}vram-request"
        )
    admission.patch.extend(edit_annotations(present, wanted, stale))


def _route(
    admission: Admission, spec: ReviewedSpec, request: GpuRequest | None, runtime_class: str
) -> None:
    """Sends the pod to our scheduler and, if it wants cards, lets it onto their nodes."""
    steps, warnings = admission
    if spec.scheduler_name != names.SCHEDULER:
        steps.append(add("/spec/schedulerName", names.SCHEDULER))
    if spec.node_name:
        steps.append(remove("/spec/nodeName"))
        warnings.append("this is a copy of a bound pod: it is placed anew, without its old grant")
        if spec.ephemeral_containers:
            steps.append(remove("/spec/ephemeralContainers"))
    if request is not None:
        if runtime_class and spec.runtime_class_name is None:
            steps.append(add("/spec/runtimeClassName", runtime_class))
        if not spec.tolerations:
            steps.append(add("/spec/tolerations", [_GPU_TOLERATION]))
        elif _GPU_TOLERATION not in spec.tolerations:
            steps.append(add("/spec/tolerations/-", _GPU_TOLERATION))


def _inject(admission: Admission, spec: ReviewedSpec, request: GpuRequest | None) -> None:
    groups = (("initContainers", spec.init_containers), ("containers", spec.containers))
    for field, containers in groups:
        for index, container in enumerate(containers):
            wanted = (
                grant_variables(container, request.count)
                if request is not None and container.name in request.containers
                else NO_CARDS
            )
            set_variables(admission, f"/spec/{field}/{index}", container, wanted)
    admission.warnings.extend(privileged(spec.init_containers + spec.containers))

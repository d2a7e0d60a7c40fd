"""What admission does to a pod. Pure, and idempotent: its own output needs no further patch."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from gpuweave.services.webhook.caps import Caps, add_caps
from gpuweave.services.webhook.devices import device_problems, mount_problems, privileged
from gpuweave.services.webhook.environment import (
    NO_CARDS,
    client_variables,
    dpu_variable,
    grant_variables,
    set_variables,
)
from gpuweave.services.webhook.holds import Holds
from gpuweave.services.webhook.patch import Admission, add, edit_map, remove
from gpuweave.services.webhook.pod import EnvVar, ReviewedPod, ReviewedSpec
from gpuweave.services.webhook.priority import set_priority
from gpuweave.services.webhook.resources import resource_steps
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Toleration
from gpuweave.shared.api.request import encode_request
from gpuweave.shared.api.workload import CLIENT_LABEL, REMOTE
from gpuweave.shared.placement.unsupported import unsupported_message, unsupported_rules
from gpuweave.shared.requests.errors import RequestError, shown
from gpuweave.shared.requests.keys import ENABLED_LABEL, own_values
from gpuweave.shared.requests.ownership import opts_out
from gpuweave.shared.requests.pod_request import read_pod
from gpuweave.shared.requests.reading import Context, Reading

_GPU_TOLERATION = Toleration(key=names.NATIVE_GPU, operator="Exists", effect="NoSchedule")
# Only we write these, so what a new pod brings is a copy or a forgery.
_OUR_ANNOTATIONS = frozenset(
    {names.REQUEST, names.SLOT, names.PORT, names.ALLOCATION, names.FENCE, names.DPU_NAME, REMOTE}
)
_OUR_LABELS = frozenset({names.TAG_LABEL, CLIENT_LABEL})
_ENV_ANNOTATION = f".{names.ENV_DOMAIN}/"


class Defaults(NamedTuple):
    """What the operator gives pods that do not say."""

    runtime_class: str
    qos_classes: Mapping[str, str] = {}
    other_schedulers: Collection[str] = ()
    caps: Callable[[], Caps] = Caps


def read_admissible(pod: ReviewedPod, context: Context) -> Reading | None:
    """None if the pod is not ours. Raises RequestError, with every problem, to refuse it."""
    problems: list[str] = []
    reading = None
    try:
        reading = read_pod(pod, context)
        if reading is None or reading.keeps_scheduler:
            return reading
    except RequestError as error:
        problems += error.problems
    if problems := problems + _placement_problems(pod) + device_problems(pod):
        raise RequestError(problems)
    return reading


def leave_alone(pod: ReviewedPod) -> Admission:
    """Strips only what would pass for our own writing."""
    admission = Admission([], [])
    _annotate(admission, pod, {}, {})
    if opts_out(pod) and own_values(pod.metadata):
        admission.warnings.append(
            f"the label {ENABLED_LABEL}=false is set, so gpuweave gives this pod no GPU"
        )
    return admission


def leave_unconverted(pod: ReviewedPod) -> Admission:
    """For a pod past its owner's `enabled-replicas`. Raises RequestError."""
    if pod.spec.scheduler_name == names.SCHEDULER:
        problem = (
            f"{names.PREFIX}enabled-replicas is reached, so this pod is for the cluster's own "
            f"scheduler, but it names {names.SCHEDULER}: remove spec.schedulerName"
        )
        raise RequestError([problem])
    return leave_alone(pod)


def admit_pod(
    pod: ReviewedPod, reading: Reading, holds: Holds, defaults: Defaults, traceparent: str | None
) -> Admission:
    admission = Admission(list(holds.steps), list(reading.warnings))
    annotations = {**reading.annotations, **holds.annotations}
    if traceparent:
        annotations[names.TRACEPARENT] = traceparent
    if reading.requests:
        annotations[names.REQUEST] = encode_request(*reading.requests)
    labels = holds.labels | {CLIENT_LABEL: "true"} if reading.client else holds.labels
    _annotate(admission, pod, annotations, labels)
    if not reading.keeps_scheduler:
        _route(admission, pod.spec, bool(reading.requests), defaults.runtime_class)
    set_priority(admission, pod, reading.qos, defaults.qos_classes)
    admission.patch.extend(resource_steps(pod.spec, reading))
    _inject(admission, pod.spec, reading)
    add_caps(admission, pod.spec, reading.requests, defaults.caps())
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
    admission: Admission, pod: ReviewedPod, wanted: Mapping[str, str], labels: Mapping[str, str]
) -> None:
    present = pod.metadata.annotations
    stale = {key for key in present if key in _OUR_ANNOTATIONS or _ENV_ANNOTATION in key}
    if names.REQUEST in present and names.REQUEST not in wanted:
        admission.warnings.append(
            f"{names.REQUEST} is written by gpuweave, so yours is dropped and the pod gets no GPU: "
            f"ask with {names.PREFIX}share or {names.PREFIX}vram-request"
        )
    admission.patch.extend(edit_map("/metadata/annotations", present, wanted, stale))
    admission.patch.extend(edit_map("/metadata/labels", pod.metadata.labels, labels, _OUR_LABELS))


def _route(admission: Admission, spec: ReviewedSpec, wants_cards: bool, runtime_class: str) -> None:
    """Sends the pod to our scheduler and, if it wants cards, lets it onto their nodes."""
    steps, warnings = admission
    if spec.scheduler_name != names.SCHEDULER:
        steps.append(add("/spec/schedulerName", names.SCHEDULER))
    if spec.node_name:
        steps.append(remove("/spec/nodeName"))
        warnings.append("this is a copy of a bound pod: it is placed anew, without its old grant")
        if spec.ephemeral_containers:
            steps.append(remove("/spec/ephemeralContainers"))
    if wants_cards:
        if runtime_class and spec.runtime_class_name is None:
            steps.append(add("/spec/runtimeClassName", runtime_class))
        if not spec.tolerations:
            steps.append(add("/spec/tolerations", [_GPU_TOLERATION]))
        elif _GPU_TOLERATION not in spec.tolerations:
            steps.append(add("/spec/tolerations/-", _GPU_TOLERATION))


def _inject(admission: Admission, spec: ReviewedSpec, reading: Reading) -> None:
    for path, container in spec.container_paths():
        counts = [grant.count for grant in reading.requests if container.name in grant.containers]
        wanted: tuple[EnvVar, ...] = grant_variables(container, sum(counts)) if counts else NO_CARDS
        if reading.needs_dpu and path.startswith("/spec/containers/"):
            wanted += (dpu_variable(container),)
        if reading.client:
            wanted += client_variables(reading.client)
        set_variables(admission, path, container, wanted)
    admission.warnings.extend(privileged(spec.init_containers + spec.containers))

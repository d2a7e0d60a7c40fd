"""Which pods are ours to read, and which are left alone."""

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.requests import hami, kai, tensor_fusion
from gpuweave.shared.requests.keys import ENABLED_LABEL
from gpuweave.shared.requests.reading import Context
from gpuweave.shared.requests.resources import RESOURCES

# For match conditions: a pod of an enrolled namespace can be ours only if it has a key under
# names.PREFIX, one of these, or a scheduler that is ours or is in Context.schedulers.
CANDIDATE_RESOURCES = tuple(sorted(RESOURCES))
CANDIDATE_ANNOTATIONS = kai.ANNOTATIONS
CANDIDATE_LABELS = (tensor_fusion.ENABLED_LABEL,)
CANDIDATE_SCHEDULERS = (hami.SCHEDULER, kai.SCHEDULER, tensor_fusion.SCHEDULER)

# The API server fills in its default before we see the pod, so that name means "unset".
_UNSET_OR_OURS = ("", "default-scheduler", names.SCHEDULER)
_OPT_OUT_LABELS = (hami.OPT_OUT_LABEL, (tensor_fusion.ENABLED_LABEL, "false"))
_KUEUE = "kueue.x-k8s.io/"


def opts_out(pod: Pod) -> bool:
    """A pod that names our scheduler is ours whatever its labels say."""
    disabled = pod.metadata.labels.get(ENABLED_LABEL) == "false"
    return disabled and pod.spec.scheduler_name != names.SCHEDULER


def is_handed_over(pod: Pod, context: Context) -> bool:
    """Whether the pod names another scheduler, for which we stand in."""
    name = pod.spec.scheduler_name
    return name in context.schedulers or (context.enrolled and name in CANDIDATE_SCHEDULERS)


def is_for_another_scheduler(pod: Pod, context: Context) -> bool:
    return pod.spec.scheduler_name not in _UNSET_OR_OURS and not is_handed_over(pod, context)


def may_convert(pod: Pod, context: Context) -> bool:
    """Whether we may take a pod that says nothing of gpuweave."""
    return context.enrolled and not (
        is_for_another_scheduler(pod, context)
        or any(pod.metadata.labels.get(key) == value for key, value in _OPT_OUT_LABELS)
        or is_counted_by_kueue(pod)
    )


def is_counted_by_kueue(pod: Pod) -> bool:
    """Whether Kueue charges the pod's own resources, and not those of its job's template."""
    labels, annotations = pod.metadata.labels, pod.metadata.annotations
    if (
        labels.get(f"{_KUEUE}managed") == "true"
        or f"{_KUEUE}pod-suspending-parent" in annotations
        or any(gate.name == f"{_KUEUE}admission" for gate in pod.spec.scheduling_gates)
    ):
        return True
    # Kueue's webhook may come after ours. It skips the pods of a Job, and those of other kinds
    # of job, whose templates it labels when it admits them.
    owner = pod.metadata.controller
    of_job = f"{_KUEUE}podset" in labels or (owner is not None and owner.kind == "Job")
    return f"{_KUEUE}queue-name" in labels and not of_job

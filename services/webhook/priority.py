"""Turns `qos` into the priority class that the operator names for it."""

from collections.abc import Mapping

from gpuweave.services.webhook.patch import Admission, add, remove
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.api import names


def set_priority(
    admission: Admission, pod: ReviewedPod, qos: str | None, classes: Mapping[str, str]
) -> None:
    if qos is None or _names_a_class(pod):
        return
    wanted = classes.get(qos)
    if not wanted:
        admission.warnings.append(
            f"{names.PREFIX}qos: no priority class is set for {qos}, so it changes nothing: "
            f"an operator sets GPUWEAVE_QOS_{qos.upper()}_CLASS"
        )
    elif wanted != pod.spec.priority_class_name:
        # The API server filled these in for the old class, and refuses them beside the new one.
        for field in ("priority", "preemptionPolicy"):
            admission.patch.extend((add(f"/spec/{field}", None), remove(f"/spec/{field}")))
        admission.patch.append(add("/spec/priorityClassName", wanted))


def _names_a_class(pod: ReviewedPod) -> bool:
    """A cluster's default class is filled in before we are asked, but no writer owns that field."""
    owners = bytes(pod.metadata.managed_fields)
    return bool(pod.spec.priority_class_name) and (not owners or b'"f:priorityClassName"' in owners)

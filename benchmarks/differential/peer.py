"""Asks the real kube-scheduler how many of some nodes a pod fits, without letting it bind.

A probe is the pod with two additions. Extended resources keep it off the other nodes, and touch
no other rule. A device claim that nothing can meet fails it in the scheduler's last filter, so the
nodes that its condition lists under that cause are those that passed all the rest. Since no probe
binds, none disturbs another. The scheduler starts after the last write, so its cache cannot lag.
"""

import asyncio
import copy
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from benchmarks.differential.nodes import NODE_NAMES, pass_resource
from benchmarks.differential.pods import NAMESPACES
from benchmarks.workload import Object, each
from gpuweave.sandbox.cluster import Sandbox
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.listing import list_all

_SCHEDULER = "kube-scheduler"
_DEVICE_CLASSES = Kind("resource.k8s.io/v1", "deviceclasses")
_DEVICE_CLAIMS = Kind("resource.k8s.io/v1", "resourceclaims")
_UNMET = "no-such-device"
_PASSED_THE_REST = re.compile(r"(\d+) cannot allocate all claims")
_PATIENCE_SECONDS = 120


class Answer(NamedTuple):
    fitting: int
    message: str


async def prepare(kube: Kube) -> None:
    await kube.create(_DEVICE_CLASSES.path(), {"metadata": {"name": _UNMET}, "spec": {}})
    requests = [{"name": "device", "exactly": {"deviceClassName": _UNMET}}]
    claim = {"metadata": {"name": _UNMET}, "spec": {"devices": {"requests": requests}}}
    await each(NAMESPACES, lambda namespace: kube.create(_DEVICE_CLAIMS.path(namespace), claim))


async def ask(
    box: Sandbox, kube: Kube, questions: Sequence[tuple[Object, Collection[str]]]
) -> list[Answer]:
    """Each question is a pod and some nodes."""
    probes = [_probe(f"probe-{number}", *question) for number, question in enumerate(questions)]
    await each(probes, lambda probe: kube.create(PODS.path(probe["metadata"]["namespace"]), probe))
    await box.start(_SCHEDULER)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while len(answers := await _answers(kube)) < len(probes):  # noqa: ASYNC110
                await asyncio.sleep(0.2)
    except TimeoutError:
        raise box.with_log(_SCHEDULER, GpuweaveError("some probes got no verdict")) from None
    finally:
        await box.stop(_SCHEDULER, kill=True)
    return [answers[probe["metadata"]["name"]] for probe in probes]


def _probe(name: str, pod: Object, nodes: Collection[str]) -> Object:
    probe = copy.deepcopy(pod)
    probe["metadata"]["name"] = name
    probe["spec"]["resourceClaims"] = [{"name": "device", "resourceClaimName": _UNMET}]
    passes = {pass_resource(other): "1" for other in NODE_NAMES if other not in nodes}
    probe["spec"]["containers"][0]["resources"]["limits"] |= passes
    return probe


async def _answers(kube: Kube) -> dict[str, Answer]:
    answers = {}
    for pod in (await list_all(kube, PODS.path(), Pod, {"fieldSelector": "spec.nodeName="})).items:
        if condition := pod.status.condition("PodScheduled"):
            passed = _PASSED_THE_REST.search(condition.message)
            answers[pod.metadata.name] = Answer(int(passed[1]) if passed else 0, condition.message)
    return answers

"""Makes sure that no Binding sent so far can still land.

Every Binding of ours names the pod's resourceVersion, so any write to the pod voids it.
"""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.backoff import persist
from gpuweave.shared.kube.client import Conflict, Kube, KubeError, KubeRefusal, NotFound
from gpuweave.shared.kube.listing import list_all

_AT_ONCE = 16


def is_final(error: KubeError) -> bool:
    """Whether the API server certainly did not, and will not, carry out the call."""
    return isinstance(error, KubeRefusal) and error.status < HTTPStatus.INTERNAL_SERVER_ERROR


async def read_pod(kube: Kube, pod: Pod) -> Pod | None:
    """The pod as it is now, or None if it is gone. Retries until the API server answers."""
    path = PODS.path(pod.metadata.namespace, pod.metadata.name)
    found = await persist(lambda: kube.find(path, Pod), KubeError)
    return found if found and found.metadata.uid == pod.metadata.uid else None


async def fence_pod(kube: Kube, pod: Pod) -> None:
    """Returns once the pod is past this version."""
    metadata = pod.metadata
    patch = {
        "metadata": {
            "resourceVersion": metadata.resource_version,
            "annotations": {names.FENCE: secrets.token_hex(4)},
        }
    }

    async def attempt() -> None:
        # Either error shows that the version is already behind us.
        with suppress(Conflict, NotFound):
            await kube.patch(PODS.path(metadata.namespace, metadata.name, "status"), patch)

    await persist(attempt, KubeError)


async def fence_unbound_pods(kube: Kube) -> int:
    query = {"fieldSelector": f"spec.schedulerName={names.SCHEDULER},spec.nodeName="}
    pods = (await persist(lambda: list_all(kube, PODS.path(), Pod, query), KubeError)).items

    async def work(remaining: Iterator[Pod]) -> None:
        for pod in remaining:
            await fence_pod(kube, pod)

    remaining = iter(pods)
    await asyncio.gather(*(work(remaining) for _ in range(_AT_ONCE)))
    return len(pods)

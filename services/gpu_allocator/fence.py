"""Makes sure that no Binding sent so far can still land.

Every Binding of ours names the pod's resourceVersion, so any write to the pod voids it.
"""

import asyncio
import logging
import secrets
from http import HTTPStatus

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.backoff import Backoff, persist
from gpuweave.shared.kube.client import (
    Conflict,
    Kube,
    KubeError,
    KubeRefusal,
    KubeUnreachable,
    NotFound,
)
from gpuweave.shared.kube.listing import list_all

log = logging.getLogger(__name__)

_AT_ONCE = 64
# A webhook that fails gives a 500, perhaps for good.
_ATTEMPTS_AT_AN_ERROR = 6
_OVERLOADED = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
_SECOND_PASS_SECONDS = 2


def is_final(error: KubeError) -> bool:
    """Whether the API server certainly did not, and will not, carry out the call."""
    return isinstance(error, KubeRefusal) and error.status < HTTPStatus.INTERNAL_SERVER_ERROR


async def read_pod(kube: Kube, pod: Pod) -> Pod | None:
    """The pod as it is now, or None if it is gone. Retries until the API server answers."""
    path = PODS.path(pod.metadata.namespace, pod.metadata.name)
    found = await persist(lambda: kube.find(path, Pod), KubeError)
    return found if found and found.metadata.uid == pod.metadata.uid else None


async def fence_pod(kube: Kube, pod: Pod) -> bool:
    """True once the pod is past this version. False if the API server forbids the write."""
    metadata = pod.metadata
    patch = {
        "metadata": {
            "resourceVersion": metadata.resource_version,
            "annotations": {names.FENCE: secrets.token_hex(4)},
        }
    }
    backoff = Backoff(longest=1.0)
    errors = 0
    while errors < _ATTEMPTS_AT_AN_ERROR:
        try:
            await persist(
                lambda: kube.patch(PODS.path(metadata.namespace, metadata.name, "status"), patch),
                KubeUnreachable,
            )
        except (Conflict, NotFound):
            pass  # Either shows that the version is already behind us.
        except KubeRefusal as error:
            log.warning("cannot fence the pod %s: %s", metadata.key, error)
            if error.status not in _OVERLOADED:
                if is_final(error):
                    break
                errors += 1
            await backoff.wait(at_least=error.retry_after)
            continue
        return True
    return False


async def fence_unbound_pods(kube: Kube) -> list[Pod]:
    """Returns those that could not be fenced."""
    query = {"fieldSelector": f"spec.schedulerName={names.SCHEDULER},spec.nodeName="}
    pods = (await persist(lambda: list_all(kube, PODS.path(), Pod, query), KubeError)).items
    if refused := await _fence_each(kube, pods):
        # An API server that has just started forbids everything until it has read its roles.
        await asyncio.sleep(_SECOND_PASS_SECONDS)
    return await _fence_each(kube, refused)


async def _fence_each(kube: Kube, pods: list[Pod]) -> list[Pod]:
    remaining = iter(pods)

    async def work() -> list[Pod]:
        return [pod for pod in remaining if not await fence_pod(kube, pod)]

    refused = await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return [pod for some in refused for pod in some]

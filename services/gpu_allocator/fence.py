"""Makes sure that no Binding sent so far can still land.

Every Binding of ours names the pod's resourceVersion, so any write to the pod voids it.
"""

import asyncio
import logging
import secrets
import time
from http import HTTPStatus
from typing import NamedTuple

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
# A webhook can give those statuses too, for one pod and for good.
_PATIENCE_SECONDS = 60
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_SECOND_PASS_SECONDS = 2


class _Outcome(NamedTuple):
    """Of the last call for a pod."""

    pod: Pod
    refusal: int
    """The HTTP status, or 0 if the pod is fenced."""
    sent: float
    answered: float


def is_final(error: KubeError) -> bool:
    """Whether the API server certainly did not, and will not, carry out the call."""
    return isinstance(error, KubeRefusal) and error.status < HTTPStatus.INTERNAL_SERVER_ERROR


async def read_pod(kube: Kube, pod: Pod) -> Pod | None:
    """The pod as it is now, or None if it is gone. Retries until the API server answers."""
    path = PODS.path(pod.metadata.namespace, pod.metadata.name)
    found = await persist(lambda: kube.find(path, Pod), KubeError)
    return found if found and found.metadata.uid == pod.metadata.uid else None


async def fence_pod(kube: Kube, pod: Pod) -> bool:
    """True once the pod is past this version. False if the API server goes on refusing."""
    return not (await _fence(kube, pod, time.monotonic() + _PATIENCE_SECONDS)).refusal


async def fence_unbound_pods(kube: Kube) -> list[Pod]:
    """Returns those that could not be fenced."""
    query = {"fieldSelector": f"spec.schedulerName={names.SCHEDULER},spec.nodeName="}
    pods = (await persist(lambda: list_all(kube, PODS.path(), Pod, query), KubeError)).items
    deadline = time.monotonic() + _PATIENCE_SECONDS
    outcomes = await _fence_each(kube, pods, deadline)
    # An API server that has just started forbids everything until it has read its roles.
    if denied := [outcome for outcome in outcomes if outcome.refusal in _DENIED]:
        last_denied = max(outcome.sent for outcome in denied)
        if not any(o.answered > last_denied for o in outcomes if not o.refusal):
            await asyncio.sleep(_SECOND_PASS_SECONDS)
        outcomes = [outcome for outcome in outcomes if outcome.refusal not in _DENIED]
        outcomes += await _fence_each(kube, [outcome.pod for outcome in denied], deadline)
    return [outcome.pod for outcome in outcomes if outcome.refusal]


async def _fence_each(kube: Kube, pods: list[Pod], deadline: float) -> list[_Outcome]:
    remaining = iter(pods)

    async def work() -> list[_Outcome]:
        return [await _fence(kube, pod, deadline) for pod in remaining]

    shares = await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return [outcome for share in shares for outcome in share]


async def _fence(kube: Kube, pod: Pod, deadline: float) -> _Outcome:
    """Past the deadline, the first refusal stands."""
    metadata = pod.metadata
    patch = {
        "metadata": {
            "resourceVersion": metadata.resource_version,
            "annotations": {names.FENCE: secrets.token_hex(4)},
        }
    }
    sent = 0.0

    async def write() -> None:
        nonlocal sent
        sent = time.monotonic()
        await kube.patch(PODS.path(metadata.namespace, metadata.name, "status"), patch)

    backoff = Backoff(longest=1.0)
    errors = 0
    while True:
        try:
            await persist(write, KubeUnreachable)
        except (Conflict, NotFound):
            pass  # Either shows that the version is already behind us.
        except KubeRefusal as error:
            log.warning("cannot fence the pod %s: %s", metadata.key, error)
            if error.status not in _OVERLOADED:
                errors = _ATTEMPTS_AT_AN_ERROR if is_final(error) else errors + 1
            left = deadline - time.monotonic()
            if errors >= _ATTEMPTS_AT_AN_ERROR or left <= 0:
                return _Outcome(pod, error.status, sent, time.monotonic())
            await backoff.wait(at_least=min(error.retry_after, left))
            continue
        return _Outcome(pod, 0, sent, time.monotonic())

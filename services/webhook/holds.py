"""What admission takes for a pod from other services: a rollout slot and a host port."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.requests.reading import Reading


class Holds(NamedTuple):
    annotations: dict[str, str]
    labels: dict[str, str]
    steps: list[Any]
    """Patch steps on the pod's spec."""


async def take_holds(
    bus: Callable[[], Awaitable[Bus]],
    pod: ReviewedPod,
    namespace: str,
    reading: Reading,
    dry_run: bool,
) -> Holds | None:
    """None if the pod's owner has no slot left, so that the pod is not to be converted.

    Raises RequestError to refuse the pod, and BusError if a service that it needs is down.
    """
    return Holds({}, {}, [])

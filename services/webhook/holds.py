"""What admission takes for a pod from other services: a rollout slot and a host port."""

import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from gpuweave.services.webhook.patch import Step, add
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.api import counter_messages, names, port_messages
from gpuweave.shared.api.bus import Endpoint, ErrorCode, Reply, Request
from gpuweave.shared.api.hold_messages import TAG_PATTERN, ForPod, HoldRef
from gpuweave.shared.api.meta import OwnerReference
from gpuweave.shared.api.pod import ContainerPort
from gpuweave.shared.backoff import Backoff
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.reading import Reading

# For all of a pod's calls. With the undoing, it must fit in the review's 10 s.
_TAKING_SECONDS = 8
_SHORTEST_CALL_SECONDS = 0.05
_UNDO_SECONDS = 1
HANDOVER_SECONDS = 5
# The same every time, so that a dry run's own output needs no further patch.
_DRY_RUN_TAG = "0" * 32


class Holds(NamedTuple):
    annotations: dict[str, str]
    labels: dict[str, str]
    steps: list[Step]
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
    replicas, port_name = reading.enabled_replicas, reading.port_name
    if replicas is None and port_name is None:
        return Holds({}, {}, [])
    if replicas == 0:
        return None
    owner = None if replicas is None else _owner(pod)
    taker = _Taker(await bus(), pod, namespace, dry_run)
    holds = Holds({}, {}, [])
    if owner is not None and replicas is not None:
        slot = await taker.slot(owner, replicas)
        if slot is None:
            return None
        holds.annotations[names.SLOT] = f"{owner.uid}/{slot}"
    if port_name is not None:
        ports = _ports(pod)
        # Reading has checked that exactly one port has the name.
        (port_path,) = (path for path, port in ports.items() if port.name == port_name)
        own = ports.pop(port_path)
        on_host = pod.spec.host_network
        try:
            port = await taker.port(
                frozenset(p.container_port if on_host else p.host_port for p in ports.values())
            )
        except (RequestError, BusError):
            if owner is not None:
                await taker.give_slot_back()
            raise
        holds.annotations[names.PORT] = str(port)
        if own.host_port != port:
            holds.steps.append(add(f"{port_path}/hostPort", port))
        # On the host's network there is no mapping, and the API demands that the two be equal.
        if on_host and own.container_port != port:
            holds.steps.append(add(f"{port_path}/containerPort", port))
    holds.labels[names.TAG_LABEL] = taker.tag
    return holds


class _Taker:
    """Takes one pod's holds under one tag: the first service to answer settles which."""

    def __init__(self, bus: Bus, pod: ReviewedPod, namespace: str, dry_run: bool) -> None:
        self.tag = _DRY_RUN_TAG if dry_run else secrets.token_hex(16)
        self._bus = bus
        self._namespace = namespace
        self._dry_run = dry_run
        self._patient_until = time.monotonic() + HANDOVER_SECONDS
        self._deadline = time.monotonic() + _TAKING_SECONDS
        carried = pod.metadata.labels.get(names.TAG_LABEL, "")
        self._for_pod = ForPod(
            pod.metadata.name[:253], carried if re.match(TAG_PATTERN, carried) else None
        )

    async def slot(self, owner: OwnerReference, replicas: int) -> int | None:
        request = counter_messages.IncreaseRequest(
            id=self.tag,
            namespace=self._namespace,
            dry_run=self._dry_run,
            for_pod=self._for_pod,
            owner=owner.uid,
            replicas=replicas,
            mirror_to=counter_messages.OwnerObject(owner.api_version, owner.kind, owner.name),
        )
        try:
            reply = await self._call(counter_messages.INCREASE, request)
        except BusError as error:
            if error.code is ErrorCode.NO_ROOM:
                return None
            if error.code in (ErrorCode.BUSY, ErrorCode.INVALID):
                raise RequestError([f"{names.PREFIX}enabled-replicas: {error}"]) from error
            raise
        self.tag, self._for_pod = reply.id, ForPod(self._for_pod.name)
        return reply.slot

    async def port(self, avoid: frozenset[int]) -> int:
        request = port_messages.AllocateRequest(
            id=self.tag,
            namespace=self._namespace,
            dry_run=self._dry_run,
            for_pod=self._for_pod,
            avoid=avoid,
        )
        try:
            reply = await self._call(port_messages.ALLOCATE, request)
        except BusError as error:
            if error.code is ErrorCode.NO_ROOM:
                raise RequestError([f"{names.PREFIX}host-port: {error}"]) from error
            raise
        self.tag = reply.id
        return reply.port

    async def give_slot_back(self) -> None:
        """If this fails, the slot expires."""
        if not self._dry_run:
            with suppress(BusError):
                request = HoldRef(self.tag, self._namespace)
                await self._bus.call(counter_messages.DECREASE, request, _UNDO_SECONDS)

    async def _call(self, endpoint: Endpoint[Request, Reply], request: Request) -> Reply:
        """Waits out a change of leader. The tag makes a repeat safe."""
        backoff = Backoff(longest=0.2)
        while True:
            left = max(self._deadline - time.monotonic(), _SHORTEST_CALL_SECONDS)
            try:
                return await self._bus.call(endpoint, request, left)
            except BusError as error:
                may_pass = error.code in (ErrorCode.UNAVAILABLE, ErrorCode.TIMEOUT)
                if not may_pass or time.monotonic() > self._patient_until:
                    raise
            await backoff.wait()


def _owner(pod: ReviewedPod) -> OwnerReference:
    owner = pod.metadata.controller
    if owner is None:
        problem = (
            f"{names.PREFIX}enabled-replicas counts the pods of one controller, and this pod has "
            "none: remove the key, or put it in a pod template, such as a Deployment's"
        )
        raise RequestError([problem])
    return owner


def _ports(pod: ReviewedPod) -> dict[str, ContainerPort]:
    """By their paths, in the containers that run for the pod's life."""
    spec = pod.spec
    groups = (("initContainers", spec.init_containers), ("containers", spec.containers))
    return {
        f"/spec/{field}/{index}/ports/{position}": port
        for field, containers in groups
        for index, container in enumerate(containers)
        if field == "containers" or container.is_sidecar
        for position, port in enumerate(container.ports)
    }

"""The way of a new pod: read it, check its quota's ceilings, take its holds, and patch it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from gpuweave.services.webhook.admit import (
    Defaults,
    admit_pod,
    leave_alone,
    leave_unconverted,
    read_admissible,
)
from gpuweave.services.webhook.holds import take_holds
from gpuweave.services.webhook.lookups import Fetched, Lookup, NotCached
from gpuweave.services.webhook.patch import Admission
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.services.webhook.quotas import QuotaAnswers
from gpuweave.shared.api.pool import GpuPool
from gpuweave.shared.api.profile import WorkloadProfile
from gpuweave.shared.api.quota import QuotaDefaults
from gpuweave.shared.api.quota_messages import AdmitReply
from gpuweave.shared.api.request import Requests
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.reading import Context, Reading

_NO_DEFAULTS = QuotaDefaults()


class Call(NamedTuple):
    namespace: str
    enrolled: bool
    dry_run: bool


class ServiceDown(GpuweaveError):
    def __init__(self, service: str, cause: BusError) -> None:
        super().__init__(f"this pod needs gpuweave's {service} service, so try again: {cause}")


class Gate(NamedTuple):
    defaults: Defaults
    profiles: Lookup[WorkloadProfile]
    pools: Lookup[GpuPool]
    quotas: QuotaAnswers
    bus: Callable[[], Awaitable[Bus]]

    async def admit(self, pod: ReviewedPod, call: Call, traceparent: str | None) -> Admission:
        """Raises RequestError to refuse the pod, and ServiceDown or KubeError if it cannot tell."""
        refusals: list[str] = []
        if self.quotas.apply_to(call.namespace):
            reading, refusals = await self._read_under_quota(pod, call)
        else:
            reading = await self._read(pod, call, _NO_DEFAULTS)
        if reading is None:
            return leave_alone(pod)
        # A ceiling is nothing to a pod that gets no slot, and stays with the device plugin.
        if refusals and reading.enabled_replicas is None:
            raise RequestError(refusals)
        try:
            dry_run = call.dry_run or bool(refusals)
            holds = await take_holds(self.bus, pod, call.namespace, reading, dry_run)
        except BusError as error:
            raise ServiceDown(_holders_of(reading), error) from error
        if holds is None:
            return leave_unconverted(pod)
        if refusals:
            raise RequestError(refusals)
        return admit_pod(pod, reading, holds, self.defaults, traceparent)

    async def _read_under_quota(
        self, pod: ReviewedPod, call: Call
    ) -> tuple[Reading | None, list[str]]:
        """Also returns each ceiling that the pod is over."""
        if not self.quotas.kept(call.namespace, ()):
            try:
                reading = await self._read(pod, call, _NO_DEFAULTS)
                if not (reading and reading.demands):
                    return reading, []
            except RequestError:
                pass  # A default may be what it lacks.
        reading = await self._read(pod, call, (await self._ask_quota(call, ())).defaults)
        asks = reading.demands if reading else ()
        return reading, (await self._ask_quota(call, asks)).refusals

    async def _ask_quota(self, call: Call, requests: Requests) -> AdmitReply:
        try:
            return await self.quotas.ask(call.namespace, requests)
        except BusError as error:
            raise ServiceDown("quota", error) from error

    async def _read(self, pod: ReviewedPod, call: Call, defaults: QuotaDefaults) -> Reading | None:
        fetched: Fetched = {}
        profile = partial(self.profiles.spec, call.namespace, fetched)
        pool = partial(self.pools.spec, "", fetched)
        context = Context(call.enrolled, self.defaults.other_schedulers, profile, defaults, pool)
        while True:
            try:
                return read_admissible(pod, context)
            except NotCached as missing:
                await missing.lookup.fetch(missing.path, fetched)


def _holders_of(reading: Reading) -> str:
    needs = {"pod-counter": reading.enabled_replicas, "port-allocator": reading.port_name}
    return " or ".join(service for service, need in needs.items() if need is not None)

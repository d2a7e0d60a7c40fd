"""Starts the controller: every replica watches, and the leader reconciles."""

from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from gpuweave.services.controller.fleet import FleetLoops
from gpuweave.services.controller.profiles import reconcile_profile
from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.services.controller.workloads.wiring import WorkloadLoops
from gpuweave.shared.api.profile import PROFILES, WorkloadProfile
from gpuweave.shared.leading import connected, leading
from gpuweave.shared.runner import Runtime, Service
from gpuweave.shared.settings import Settings

_NAME = "controller"


class ControllerSettings(Settings, frozen=True):
    store_replicas: Annotated[int, Meta(ge=1, le=5)] = 1
    """Copies of the cost bucket, when we create it."""


async def main(runtime: Runtime, settings: ControllerSettings) -> None:
    async with connected(runtime, settings, _NAME) as links:
        kube, watches = runtime.kube, links.watches
        fleet = FleetLoops(runtime, links, settings.namespace)
        workloads = WorkloadLoops(kube, watches)
        reconcilers: list[Reconciler[Any]] = [
            Reconciler(watches, PROFILES, WorkloadProfile, partial(reconcile_profile, kube)),
            *fleet.reconcilers,
            *workloads.reconcilers,
        ]
        informers = [
            *(reconciler.informer for reconciler in reconcilers),
            *fleet.informers,
            *workloads.informers,
        ]
        for informer in informers:
            runtime.spawn("watch", informer.run())
        for informer in informers:
            await informer.synced.wait()
        async with leading(runtime, watches, settings, _NAME) as term:
            for reconciler in reconcilers:
                runtime.spawn("reconciler", reconciler.run(term.leadership))
            async with fleet.leading(term.leadership, settings.store_replicas):
                await runtime.stopping()


SERVICE = Service(_NAME, ControllerSettings, main)

"""Starts the controller: every replica watches, and the leader reconciles."""

from functools import partial

from gpuweave.services.controller.profiles import reconcile_profile
from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.shared.api.profile import PROFILES, WorkloadProfile
from gpuweave.shared.leading import leading
from gpuweave.shared.runner import Runtime, Service
from gpuweave.shared.settings import Settings

_NAME = "controller"


async def main(runtime: Runtime, settings: Settings) -> None:
    async with runtime.kube.separate_pool() as watches, runtime.loops():
        reconcile = partial(reconcile_profile, runtime.kube)
        profiles = Reconciler(watches, PROFILES, WorkloadProfile, reconcile)
        runtime.spawn("profile watch", profiles.informer.run())
        await profiles.informer.synced.wait()
        async with leading(runtime, watches, settings, _NAME) as term:
            runtime.spawn("profiles", profiles.run(term.leadership))
            await runtime.stopping()


SERVICE = Service(_NAME, Settings, main)

"""WorkloadProfiles, from a watch. One that the watch lacks may be new, so it is fetched."""

import asyncio
import re
from collections.abc import Mapping

from gpuweave.shared.api.profile import PROFILES, ProfileSpec, WorkloadProfile
from gpuweave.shared.kube.client import Kube, KubeUnreachable
from gpuweave.shared.kube.informer import Informer

_OBJECT_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_TIMEOUT_SECONDS = 2.0


class NotCached(Exception):
    """Interrupts the reading of a pod, which cannot wait."""

    def __init__(self, name: str) -> None:
        self.name = name


class Profiles:
    def __init__(self, kube: Kube, watches: Kube) -> None:
        self._kube = kube
        self.informer = Informer(watches, PROFILES.path(), WorkloadProfile)

    def cached(
        self, namespace: str, fetched: Mapping[str, ProfileSpec | None], name: str
    ) -> ProfileSpec | None:
        if profile := self.informer.objects.get(f"{namespace}/{name}"):
            return profile.spec
        if name not in fetched and _OBJECT_NAME.fullmatch(name):
            raise NotCached(name)
        return fetched.get(name)

    async def fetch(self, namespace: str, name: str) -> ProfileSpec | None:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                profile = await self._kube.find(PROFILES.path(namespace, name), WorkloadProfile)
        except TimeoutError as error:
            raise KubeUnreachable(f"no answer about the WorkloadProfile {name}") from error
        return profile.spec if profile else None

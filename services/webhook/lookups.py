"""The objects that a pod names, from a watch. One that it lacks may be new, so it is fetched."""

import asyncio
import re
from typing import Any, Generic, TypeVar

from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.pool import GpuPool
from gpuweave.shared.api.profile import WorkloadProfile
from gpuweave.shared.kube.client import Kube, KubeUnreachable
from gpuweave.shared.kube.informer import Informer

T = TypeVar("T", WorkloadProfile, GpuPool)

Fetched = dict[str, Any]
"""What one review has fetched, by path: a spec, or None."""

_OBJECT_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_TIMEOUT_SECONDS = 2.0


class NotCached(Exception):
    """Interrupts the reading of a pod, which cannot wait."""

    def __init__(self, lookup: "Lookup[Any]", path: str) -> None:
        self.lookup = lookup
        self.path = path


class Lookup(Generic[T]):
    def __init__(self, kube: Kube, watches: Kube, kind: Kind, type_: type[T]) -> None:
        self._kube = kube
        self._kind = kind
        self._type: type[T] = type_
        self.informer: Informer[T] = Informer(watches, kind.path(), type_)

    def spec(self, namespace: str, fetched: Fetched, name: str) -> Any:
        """None if there is no such object. Raises NotCached."""
        if found := self.informer.objects.get(f"{namespace}/{name}" if namespace else name):
            return found.spec
        path = self._kind.path(namespace, name)
        if path not in fetched and _OBJECT_NAME.fullmatch(name):
            raise NotCached(self, path)
        return fetched.get(path)

    async def fetch(self, path: str, fetched: Fetched) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                found = await self._kube.find(path, self._type)
        except TimeoutError as error:
            raise KubeUnreachable(f"the API server gave no answer about {path}") from error
        fetched[path] = found.spec if found else None

"""Keeps Storage current."""

from collections.abc import Callable
from typing import Any

from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.placement.volumes.storage import Storage


def storage_informers(
    kube: Kube, storage: Storage, on_change: Callable[[], None]
) -> list[Informer[Any]]:
    return []

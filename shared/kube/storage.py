"""Keeps Storage current."""

from collections.abc import Callable
from typing import Any

from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.storage import STORAGE_KINDS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.placement.volumes.storage import Storage


def storage_informers(
    kube: Kube, storage: Storage, on_change: Callable[[], None]
) -> list[Informer[Any]]:
    def changed(old: KubeObject | None, new: KubeObject | None) -> None:
        storage.change(old, new)
        on_change()

    return [Informer(kube, kind.path(), type_, changed) for kind, type_ in STORAGE_KINDS.items()]

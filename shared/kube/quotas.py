"""GPUResourceQuotas by namespace, with a name for each state of their specs."""

from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import NamedTuple

from gpuweave.shared.api.quota import GPU_QUOTAS, GpuQuota
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer


class QuotaSet(NamedTuple):
    quotas: tuple[GpuQuota, ...] = ()
    """In order of name."""
    revision: str = ""
    """Equal in two processes only if they see the same specs. A new status leaves it alone."""


def quota_set(quotas: Iterable[GpuQuota]) -> QuotaSet:
    ordered = tuple(sorted(quotas, key=lambda quota: quota.metadata.name))
    specs = " ".join(f"{quota.metadata.uid}/{quota.metadata.generation}" for quota in ordered)
    return QuotaSet(ordered, specs and blake2b(specs.encode(), digest_size=16).hexdigest())


class QuotaWatch:
    def __init__(self, kube: Kube, on_change: Callable[[str], None] = lambda _: None) -> None:
        """`on_change` is given the namespace."""
        self.namespaces: dict[str, QuotaSet] = {}
        """Only those that have a quota."""
        self.informer = Informer(kube, GPU_QUOTAS.path(), GpuQuota, self._changed)
        self._on_change = on_change

    def of(self, namespace: str) -> QuotaSet:
        return self.namespaces.get(namespace) or QuotaSet()

    def _changed(self, old: GpuQuota | None, new: GpuQuota | None) -> None:
        changed = new or old
        assert changed is not None
        namespace, name = changed.metadata.namespace, changed.metadata.name
        quotas = [quota for quota in self.of(namespace).quotas if quota.metadata.name != name]
        if new is not None:
            quotas.append(new)
        if quotas:
            self.namespaces[namespace] = quota_set(quotas)
        else:
            del self.namespaces[namespace]
        self._on_change(namespace)

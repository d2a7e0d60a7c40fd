"""Keeps the fleet's Facts current."""

from collections.abc import Callable
from typing import Any, TypeVar

from gpuweave.shared.api.budget import BUDGETS, Budget
from gpuweave.shared.api.gang import POD_GROUP_KINDS, GangKey, PodGroup
from gpuweave.shared.api.meta import NAMESPACES, Kind, KubeObject
from gpuweave.shared.api.quota import GPU_QUOTAS, NATIVE_QUOTAS, GpuQuota, NativeQuota
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.storage import storage_informers
from gpuweave.shared.placement.facts import Facts
from gpuweave.shared.placement.quota import Limit, limit_of, native_limit_of

T = TypeVar("T", bound=KubeObject)


def fact_informers(
    kube: Kube, facts: Facts, on_change: Callable[[], None], on_gang: Callable[[GangKey], None]
) -> list[Informer[Any]]:
    def namespace_changed(old: KubeObject | None, new: KubeObject | None) -> None:
        if old:
            del facts.namespace_labels[old.metadata.name]
        if new:
            facts.namespace_labels[new.metadata.name] = new.metadata.labels
        on_change()

    def budget_changed(old: Budget | None, new: Budget | None) -> None:
        if old:
            del facts.budgets[old.metadata.key]
        if new:
            facts.budgets[new.metadata.key] = new
        on_change()

    def pod_groups(kind: Kind) -> Informer[PodGroup]:
        def changed(old: PodGroup | None, new: PodGroup | None) -> None:
            group = new or old
            assert group is not None
            gang = GangKey(group.metadata.namespace, group.metadata.name, kind)
            if new:
                facts.pod_group_sizes[gang] = max(1, new.spec.min_member)
            else:
                del facts.pod_group_sizes[gang]
            on_gang(gang)

        return Informer(kube, kind.path(), PodGroup, changed, optional=True)

    def quotas(kind: Kind, type_: type[T], read: Callable[[T], Limit | None]) -> Informer[T]:
        def changed(old: T | None, new: T | None) -> None:
            quota = new or old
            assert quota is not None
            before, after = (read(one) if one else None for one in (old, new))
            if before == after:
                return
            limits = facts.limits.setdefault(quota.metadata.namespace, {})
            if before:
                limits.pop(before.title, None)
            if after:
                limits[after.title] = after
            if not limits:
                del facts.limits[quota.metadata.namespace]
            on_change()

        return Informer(kube, kind.path(), type_, changed)

    return [
        quotas(GPU_QUOTAS, GpuQuota, limit_of),
        quotas(NATIVE_QUOTAS, NativeQuota, native_limit_of),
        Informer(kube, NAMESPACES.path(), KubeObject, namespace_changed),
        Informer(kube, BUDGETS.path(), Budget, budget_changed),
        *map(pod_groups, POD_GROUP_KINDS),
        *storage_informers(kube, facts.storage, on_change),
    ]

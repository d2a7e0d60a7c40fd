"""Keeps the fleet's Facts current."""

from collections.abc import Callable
from typing import Any

from gpuweave.shared.api.budget import BUDGETS, Budget
from gpuweave.shared.api.gang import POD_GROUP_KINDS, GangKey, PodGroup
from gpuweave.shared.api.meta import NAMESPACES, Kind, KubeObject
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.storage import storage_informers
from gpuweave.shared.placement.facts import Facts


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

    return [
        Informer(kube, NAMESPACES.path(), KubeObject, namespace_changed),
        Informer(kube, BUDGETS.path(), Budget, budget_changed),
        *map(pod_groups, POD_GROUP_KINDS),
        *storage_informers(kube, facts.storage, on_change),
    ]

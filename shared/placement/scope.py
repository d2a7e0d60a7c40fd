"""Which scopes of a native ResourceQuota a pod is in."""

from functools import lru_cache

from gpuweave.shared.api.pod import Pod

Scope = tuple[tuple[str, str], ...]
"""Scope names, as labels for a quota's selector."""


def scope_of(pod: Pod) -> Scope:
    spec = pod.spec
    sides = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    crosses = any(
        term.namespaces or term.namespace_selector is not None
        for side in sides
        if side
        for term in (*side.required, *(weighted.pod_affinity_term for weighted in side.preferred))
    )
    ends = spec.active_deadline_seconds is not None
    return _scope(spec.priority_class_name, ends, pod.status.qos_class == "BestEffort", crosses)


@lru_cache(maxsize=256)
def _scope(priority_class: str, ends: bool, best_effort: bool, crosses: bool) -> Scope:
    scopes = {
        "Terminating": ends,
        "NotTerminating": not ends,
        "BestEffort": best_effort,
        "NotBestEffort": not best_effort,
        "CrossNamespacePodAffinity": crosses,
        "PriorityClass": priority_class,
    }
    return tuple((name, str(value)) for name, value in scopes.items() if value)

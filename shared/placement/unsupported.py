"""Placement rules that we do not check. A pod with one is refused, never placed without it."""

from collections.abc import Iterator

from gpuweave.shared.api.affinity import Affinity
from gpuweave.shared.api.pod import Pod

# Each costs a look at every node, during which nothing else is decided.
MOST_KEYS = 128


def unsupported_rules(pod: Pod) -> list[str]:
    """The fields that hold such rules."""
    spec = pod.spec
    found = ["spec.resourceClaims"] if spec.resource_claims else []
    keys = {*(spec.node_selector or ()), *(_label_keys(spec.affinity) if spec.affinity else ())}
    keys.update(rule.topology_key for rule in spec.topology_spread_constraints)
    if len(keys) > MOST_KEYS:
        found.append(f"a rule past the limit of {MOST_KEYS} different node labels")
    containers = (*spec.init_containers, *spec.containers)
    if len({name for c in containers for name in c.resources.requests}) > MOST_KEYS:
        found.append(f"a request past the limit of {MOST_KEYS} different resources")
    return found


def _label_keys(affinity: Affinity) -> Iterator[str]:
    if nodes := affinity.node_affinity:
        required = nodes.required.node_selector_terms if nodes.required else None
        for term in (*(required or ()), *(wish.preference for wish in nodes.preferred)):
            yield from (requirement.key for requirement in term.match_expressions)
    for pods in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity)):
        yield from (rule.topology_key for rule in pods.required)
        yield from (wish.pod_affinity_term.topology_key for wish in pods.preferred)


def unsupported_message(fields: list[str]) -> str:
    return (
        f"gpuweave cannot honour {', '.join(fields)}, and will not place the pod as if that "
        "were absent. Remove it, or ask for a whole card through another scheduler"
    )

"""Random pods. Each has only a few rules, so that one rule's miss seldom hides another's."""

from collections.abc import Sequence

from benchmarks.differential import nodes
from benchmarks.differential.dice import Dice
from benchmarks.workload import REQUIRED, Object

NAMESPACES = ("red", "green", "blue")
NAMESPACE_LABELS: dict[str, Sequence[str]] = {"team": ("ml", "web"), "stage": ("dev", "prod")}
RUNTIME_CLASS = "with-overhead"
_LABELS: dict[str, Sequence[str]] = {
    "app": ("api", "db", "cache"),
    "tier": ("front", "back"),
    "version": ("1", "2"),
}
# How often a pod has each rule. Few bound pods repel others, as each bears on every verdict.
_BOUND_ODDS = {"port": 0.4, "podAffinity": 0.1, "podAntiAffinity": 0.08, "spread": 0.1}
_ODDS = {
    "large": 0.2,
    "nodeSelector": 0.1,
    "nodeAffinity": 0.12,
    "podAffinity": 0.14,
    "podAntiAffinity": 0.14,
    "spread": 0.35,
    "port": 0.25,
}


def random_pod(dice: Dice, name: str, *, bound: bool = False) -> Object:
    rules = {rule for rule, odds in (_BOUND_ODDS if bound else _ODDS).items() if dice.chance(odds)}
    namespace, labels = dice.choice(NAMESPACES), dice.labels(_LABELS, 0.75)
    # A spread shows its finer points only where most domains have pods that count.
    if dice.chance(0.7 if "spread" in rules else 0.4):
        namespace, labels = NAMESPACES[0], labels | {"app": "api", "tier": "front"}
    spec = _workload(dice, large="large" in rules)
    affinity = spec["affinity"] = {}
    if dice.chance(0.6):
        spec["tolerations"] = dice.several(lambda: _toleration(dice))
    if "nodeSelector" in rules:
        spec["nodeSelector"] = dice.labels(nodes.NODE_LABELS, 0.35)
    if "nodeAffinity" in rules:
        terms = dice.several(lambda: nodes.random_node_term(dice))
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
    for kind in ("podAffinity", "podAntiAffinity"):
        if kind in rules:
            affinity[kind] = {REQUIRED: dice.several(lambda: _term(dice, labels))}
    if "podAffinity" in rules and dice.chance(0.3):
        # Drawn to a group that has no member yet, and that it may or may not belong to.
        labels["group"] = dice.choice((name, name, "other"))
        affinity["podAffinity"][REQUIRED][0]["labelSelector"] = {"matchLabels": {"group": name}}
    if "spread" in rules:
        keys = dict.fromkeys(dice.several(lambda: dice.choice(nodes.TOPOLOGY_KEYS)))
        spec["topologySpreadConstraints"] = [_spread(dice, key, labels) for key in keys]
    if "port" in rules:
        _add_port(dice, spec)
    return {"metadata": {"name": name, "namespace": namespace, "labels": labels}, "spec": spec}


def random_resize(dice: Dice) -> Object:
    """The status of a pod whose first container holds other amounts than its spec asks for."""
    held, allocated = ({"cpu": dice.choice(("10m", "1", "1500m"))} for _ in range(2))
    container = {"name": "main", "resources": {"requests": held}, "allocatedResources": allocated}
    reason = dice.choice(("Infeasible", "Deferred"))
    return {
        "containerStatuses": [container],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }


def _workload(dice: Dice, large: bool) -> Object:
    def container(name: str) -> Object:
        requests = {
            "cpu": dice.choice(("0", "500m", "1", "1500m") if large else ("0", "100m", "250m")),
            "memory": dice.choice(("512Mi", "1G", "2Gi") if large else ("0", "128Mi", "256Mi")),
        }
        whole = {nodes.HUGE_PAGES: ("2Mi", "6Mi"), nodes.SCALAR: ("0", "1", "2")}
        limits = dice.labels({**whole, "ephemeral-storage": ("1Gi",)}, 0.2 if large else 0.05)
        return {"name": name, "image": "x", "resources": {"requests": requests, "limits": limits}}

    spec: Object = {"containers": [container("main")], "initContainers": []}
    if dice.chance(0.3):
        spec["containers"].append(container("second"))
    for number in range(dice.choice((0, 0, 1, 2, 3) if large else (0, 0, 1))):
        sidecar = {"restartPolicy": "Always"} if dice.chance(0.5) else {}
        spec["initContainers"].append(container(f"init-{number}") | sidecar)
    if dice.chance(0.2):
        spec["runtimeClassName"] = RUNTIME_CLASS
    if dice.chance(0.3 if large else 0.03):
        _add_pod_level(dice, spec)
    return spec


def _add_pod_level(dice: Dice, spec: Object) -> None:
    """Validation wants a pod's own amounts to cover its containers', so those are made small."""
    for container in (*spec["containers"], *spec["initContainers"]):
        container["resources"]["requests"] = {"cpu": "100m", "memory": "128Mi"}
        container["resources"]["limits"].pop(nodes.HUGE_PAGES, None)
    amounts = dice.some([("cpu", dice.choice(("1", "3"))), ("memory", dice.choice(("1Gi", "3Gi")))])
    huge = {nodes.HUGE_PAGES: "10Mi"} if dice.chance(0.3) else {}
    spec["resources"] = {"requests": dict(amounts) | huge, "limits": dict(amounts) | huge}


def _add_port(dice: Dice, spec: Object) -> None:
    number = dice.choice((80, 80, 80, 443))
    port: Object = {"containerPort": number, "protocol": dice.choice(("TCP", "TCP", "TCP", "UDP"))}
    if dice.chance(0.2):
        spec["hostNetwork"] = True
    elif dice.chance(0.9):
        address = dice.choice(("", "0.0.0.0", "127.0.0.1", "127.0.0.2", "::"))
        port |= {"hostPort": number, "hostIP": address}
    dice.choice([*spec["containers"], *spec["initContainers"]])["ports"] = [port]


def _toleration(dice: Dice) -> Object:
    toleration: Object = {"effect": dice.choice(("", "", *nodes.TAINT_EFFECTS))}
    if dice.chance(0.5):
        return toleration | {"key": dice.choice(("", *nodes.TAINT_KEYS)), "operator": "Exists"}
    key, value = dice.choice(nodes.TAINT_KEYS), dice.choice(nodes.TAINT_VALUES)
    return toleration | {"key": key, "value": value}


def _selection(dice: Dice, own: dict[str, str], key_fields: Sequence[str]) -> Object:
    if dice.chance(0.04):
        return {}
    selector = dice.selector(_LABELS)
    if own and dice.chance(0.6):
        selector = {"matchLabels": dict(dice.some(list(own.items())))}
    selection = {"labelSelector": selector}
    unused = [key for key in _LABELS if repr(key) not in repr(selector)]
    if unused and dice.chance(0.2):
        return selection | {dice.choice(key_fields): [dice.choice(unused)]}
    return selection


def _term(dice: Dice, own: dict[str, str]) -> Object:
    term = _selection(dice, own, ("matchLabelKeys", "mismatchLabelKeys"))
    if dice.chance(0.25):
        term["namespaces"] = dice.some(NAMESPACES)
    if dice.chance(0.3):
        term["namespaceSelector"] = dice.selector(NAMESPACE_LABELS)
    return term | {"topologyKey": dice.choice(nodes.TOPOLOGY_KEYS)}


def _spread(dice: Dice, key: str, own: dict[str, str]) -> Object:
    policies = dict.fromkeys(("nodeAffinityPolicy", "nodeTaintsPolicy"), ("Honor", "Ignore"))
    constraint: Object = {
        "topologyKey": key,
        "maxSkew": dice.choice((1, 1, 2)),
        "whenUnsatisfiable": "ScheduleAnyway" if dice.chance(0.1) else "DoNotSchedule",
        **dice.labels(dict(policies), 0.6),
        **_selection(dice, own, ("matchLabelKeys",)),
    }
    if constraint["whenUnsatisfiable"] == "DoNotSchedule" and dice.chance(0.4):
        constraint["minDomains"] = dice.choice((2, 3, 4, 5, 9))
    return constraint

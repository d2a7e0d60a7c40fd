"""Random nodes, and the words that they and the pods draw from."""

from collections.abc import Sequence

from benchmarks.differential.dice import Dice
from benchmarks.workload import HOSTNAME, ZONE, Object

NODE_NAMES = tuple(f"n{number}" for number in range(8))
ZONES = ("a", "b", "c")
NODE_LABELS: dict[str, Sequence[str]] = {
    ZONE: ZONES,
    "rack": ("r1", "r2", "r3", ""),
    "generation": ("1", "2", "03", "10", "new"),
}
TOPOLOGY_KEYS = (HOSTNAME, HOSTNAME, ZONE, ZONE, "rack")
TAINT_KEYS = ("dedicated", "flaky", "node.kubernetes.io/unschedulable")
TAINT_VALUES = ("", "x")
TAINT_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
SCALAR, HUGE_PAGES = "example.com/dongle", "hugepages-2Mi"


def pass_resource(name: str) -> str:
    """Every node but the named one has it, so that asking for it rules out that node alone."""
    return f"example.com/not-{name}"


def random_node(dice: Dice, name: str) -> Object:
    resources = {
        "cpu": dice.choice(("2", "3500m", "4", "8", "16")),
        "memory": dice.choice(("3Gi", "4G", "8Gi", "16Gi")),
        "pods": dice.choice(("3", *["110"] * 7)),
        **dice.labels(
            {
                "ephemeral-storage": ("2Gi", "10Gi"),
                HUGE_PAGES: ("8Mi", "32Mi"),
                SCALAR: ("0", "2", "6"),
            },
            0.85,
        ),
        **{pass_resource(other): "1" for other in NODE_NAMES if other != name},
    }
    taints = [
        {"key": key, "value": dice.choice(TAINT_VALUES), "effect": dice.choice(TAINT_EFFECTS)}
        for key in (dice.some(TAINT_KEYS) if dice.chance(0.2) else ())
    ]
    return {
        "metadata": {"name": name, "labels": {HOSTNAME: name, **dice.labels(NODE_LABELS, 0.85)}},
        "spec": {"taints": taints, "unschedulable": dice.chance(0.06)},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def random_node_term(dice: Dice) -> Object:
    def requirement() -> Object:
        if dice.chance(0.75):
            return dice.requirement(NODE_LABELS)
        bound = dice.choice(("1", "2", "3", "9"))
        return {"key": "generation", "operator": dice.choice(("Gt", "Lt")), "values": [bound]}

    term: Object = {}
    if dice.chance(0.85):
        term["matchExpressions"] = dice.several(requirement)
    if dice.chance(0.25):
        operator, name = dice.choice(("In", "NotIn")), dice.choice(NODE_NAMES)
        term["matchFields"] = [{"key": "metadata.name", "operator": operator, "values": [name]}]
    return term

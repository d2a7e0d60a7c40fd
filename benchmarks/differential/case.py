"""One random cluster and the pods to ask about, all from one seed."""

from typing import NamedTuple

from benchmarks.differential.dice import Dice
from benchmarks.differential.nodes import NODE_NAMES, random_node
from benchmarks.differential.pods import NAMESPACE_LABELS, NAMESPACES, random_pod, random_resize
from benchmarks.differential.storage import RandomStorage
from benchmarks.workload import Object
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS

_PODS_ASKED_ABOUT = 50
VERDICTS_PER_CASE = _PODS_ASKED_ABOUT * len(NODE_NAMES)


class Case(NamedTuple):
    namespace_labels: dict[str, dict[str, str]]
    objects: list[tuple[Kind, Object]]
    """Nodes, storage and bound pods."""
    terminating: list[Object]
    pods: list[Object]


def random_case(seed: int) -> Case:
    dice = Dice(seed)
    storage = RandomStorage(dice)
    objects = [(NODES, random_node(dice, name)) for name in NODE_NAMES]
    bound = [random_pod(dice, f"bound-{n}", bound=True) for n in range(dice.randint(12, 32))]
    for pod in bound:
        # A few are on a node that is gone.
        node = "gone" if dice.chance(0.03) else dice.choice(NODE_NAMES)
        pod["spec"] |= {"nodeName": node, "schedulerName": "another-scheduler"}
        if dice.chance(0.1):
            pod["status"] = random_resize(dice)
        elif dice.chance(0.08):
            pod["status"] = {"phase": dice.choice(("Succeeded", "Failed"))}
        if dice.chance(0.35):
            storage.mount(pod, bound=True)
        objects.append((PODS, pod))
    pods = [random_pod(dice, f"pod-{number}") for number in range(_PODS_ASKED_ABOUT)]
    for pod in pods:
        if dice.chance(0.2):
            storage.mount(pod, bound=False)
    return Case(
        {name: dice.labels(NAMESPACE_LABELS, 0.8) for name in NAMESPACES},
        [*storage.objects, *objects],
        [pod for pod in bound if dice.chance(0.2)],
        pods,
    )

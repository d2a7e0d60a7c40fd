"""Checks the bound pods against the nodes, from the API server alone.

It shares nothing with placement, so that a fault there cannot hide itself here.
"""

from collections import Counter
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec

from gpuweave.shared.api import names
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.quantity import parse_quantity
from gpuweave.shared.kube.client import Kube

Object = dict[str, Any]


class Audit(NamedTuple):
    bound_pods: int
    cards: int
    granted_milli: int
    faults: list[str]


async def audit(kube: Kube) -> Audit:
    async def items(kind: Kind) -> list[Object]:
        reply = await kube.call("GET", kind.path(), timeout=120)
        return list(msgspec.json.decode(reply)["items"])

    return check(await items(PODS), await items(NODES), await items(GPU_NODES))


def check(pods: list[Object], nodes: list[Object], gpu_nodes: list[Object]) -> Audit:
    capacity: dict[tuple[str, str], Fraction | int] = {}
    for node in nodes:
        for resource, quantity in {"pods": "110", **node["status"].get("allocatable", {})}.items():
            capacity[node["metadata"]["name"], resource] = parse_quantity(quantity)
    cards = [(n["metadata"]["name"], card) for n in gpu_nodes for card in n["spec"].get("gpus", ())]
    for name, card in cards:
        capacity[name, f"{card['uuid']} vramMiB"] = card["vramMiB"]
        capacity[name, f"{card['uuid']} computeMilli"] = 1000

    bound = [
        pod
        for pod in pods
        if pod["spec"].get("nodeName") and pod["status"]["phase"] not in ("Succeeded", "Failed")
    ]
    faults = []
    used: dict[tuple[str, str], Any] = Counter()
    for pod in bound:
        name, annotations = pod["spec"]["nodeName"], pod["metadata"].get("annotations", {})
        used[name, "pods"] += 1
        for container in pod["spec"]["containers"]:
            for resource, quantity in container["resources"].get("requests", {}).items():
                if resource != names.MARKER_RESOURCE:
                    used[name, resource] += parse_quantity(quantity)
        grant = msgspec.json.decode(annotations.get(names.ALLOCATION, "[]"))
        for part in grant:
            for amount in ("vramMiB", "computeMilli"):
                used[name, f"{part['uuid']} {amount}"] += part[amount]
        if names.REQUEST in annotations:
            stored = msgspec.json.decode(annotations[names.REQUEST])
            wanted = sum(
                r.get("count", 1) for r in (stored if isinstance(stored, list) else [stored])
            )
            if len({(part["uuid"], *part.get("containers", ())) for part in grant}) < wanted:
                faults.append(f"pod {pod['metadata']['name']} lacks its {wanted} cards")
    faults += [
        f"{name}: {resource} is {float(amount):g} of {float(capacity.get((name, resource), 0)):g}"
        for (name, resource), amount in used.items()
        if amount > capacity.get((name, resource), 0)
    ]
    granted = sum(amount for (_, key), amount in used.items() if key.endswith(" computeMilli"))
    return Audit(len(bound), len(cards), granted, faults)

"""CPU, memory, pod count and every other resource that a node counts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.quantity import MIB
from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Ints, Mask
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.rules.check import Check, Shortfall

_NAMED = {
    "cpu": (Cause.CPU, "CPU"),
    "memory": (Cause.MEMORY, "memory"),
    "pods": (Cause.POD_COUNT, "pod slots"),
}


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    return _Resources(fleet, demand.resources) if demand.resources else None


def has_resources(node: NodeState, machine: Machine, demand: Demand) -> bool:
    return all(
        machine.allocatable.get(name, 0) - node.used.get(name, 0) >= amount
        for name, amount in demand.resources
    )


def allocatable(fleet: Fleet, resource: str) -> Ints:
    key = "allocatable", resource
    return fleet.by_machine(key, lambda machine: machine.allocatable.get(resource, 0), np.int64)


class _Resources(NamedTuple):
    fleet: Fleet
    needs: tuple[tuple[str, int], ...]

    def passes(self) -> Mask:
        (name, amount), *others = self.needs
        mask = self.fleet.free(name) >= amount
        for name, amount in others:
            mask &= self.fleet.free(name) >= amount
        return mask

    def shortfalls(self) -> Iterable[Shortfall]:
        return (_shortfall(self.fleet, name, amount) for name, amount in self.needs)


def _shortfall(fleet: Fleet, resource: str, amount: int) -> Shortfall:
    cause, label = _NAMED.get(resource, (Cause.OTHER_RESOURCE, resource))

    def describe(node: NodeState, machine: Machine) -> Miss:
        used, capacity = node.used.get(resource, 0), machine.allocatable.get(resource, 0)
        unit, (wanted, taken, total, lack, left) = _figures(
            resource, amount, used, capacity, amount + used - capacity, capacity - used
        )
        fixes = [f"free {lack} of {label}"] if amount <= capacity else []
        if capacity > used and resource != "pods":
            fixes.append(f"ask for at most {left} of {label}")
        return Miss(
            cause=cause,
            message=f"{label}: requested {wanted}, used {taken} of {total}",
            fix=", or ".join(fixes) or f"use a node with more {label}",
            requested=amount,
            used=used,
            capacity=capacity,
            unit=unit,
        )

    return Shortfall(
        cause,
        f"short of {label}",
        np.clip(1 - fleet.free(resource) / amount, 0, 1),
        allocatable(fleet, resource) < amount,
        describe,
    )


def _figures(resource: str, *amounts: int) -> tuple[str, list[str]]:
    if resource == "cpu":
        return "millicores", [f"{amount}m" for amount in amounts]
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return "bytes", [f"{round(amount / MIB, 2):.12g} MiB" for amount in amounts]
    return "", [str(amount) for amount in amounts]

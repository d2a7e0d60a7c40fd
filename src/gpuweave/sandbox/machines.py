"""Simulated machines: each is a Node with either a GPUNode or cards for an agent to find."""

import uuid
from collections.abc import Iterable
from typing import Any

from gpuweave.sandbox.hardware import cards_of, encode_cards
from gpuweave.sandbox.install import apply
from gpuweave.sandbox.waiting import together
from gpuweave.shared.api.card_models import ModelTable
from gpuweave.shared.api.gpu_node import GPU_NODES, CardSpec, GpuNodeSpec
from gpuweave.shared.api.names import API_VERSION, BOUGHT_FOR, NATIVE_GPU, PREFIX
from gpuweave.shared.api.node import NODES, NodeSpec
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube, KubeRefusal
from gpuweave.shared.placement.machine import Card, CardKind, Machine
from gpuweave.shared.traces.nodes import KUBELET_MAX_PODS

_CALLS_IN_FLIGHT = 16
_LONGEST_LABEL = 63


def default_fleet() -> list[Machine]:
    return [
        _machine("a100-1", CardKind("NVIDIA A100-SXM4-80GB", 81920), 4, cpus=64, memory_gib=512),
        _machine("a10-1", CardKind("NVIDIA A10", 23028), 2, cpus=32, memory_gib=128),
        _machine("t4-1", CardKind("Tesla T4", 15360), 2, cpus=16, memory_gib=64),
    ]


def _machine(name: str, kind: CardKind, count: int, *, cpus: int, memory_gib: int) -> Machine:
    cards = tuple(
        Card(f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{name}')}", index, kind)
        for index in range(count)
    )
    return Machine(name, {"cpu": cpus * 1000, "memory": memory_gib << 30}, cards)


async def add_machines(
    kube: Kube, machines: Iterable[Machine], *, with_agent: bool = False
) -> None:
    """`with_agent` leaves each GPUNode to the process node-agent, which writes it soon after."""
    remaining = iter(machines)
    table = ModelTable()

    async def add_remaining() -> None:
        for machine in remaining:
            try:
                annotations = encode_cards(cards_of(machine)) if with_agent else {}
                if machine.bought_for:
                    annotations[BOUGHT_FOR] = machine.bought_for
                await kube.create(NODES.path(), _node(machine, annotations))
                if not with_agent:
                    # The API server stalls each POST for 2 s while a CRD is new, but not an apply.
                    await apply(kube, GPU_NODES, _gpu_node(machine, table))
            except KubeRefusal as error:
                raise GpuweaveError(f"cannot add the node {machine.name!r}: {error}") from error

    await together(*(add_remaining() for _ in range(_CALLS_IN_FLIGHT)))


def _node(machine: Machine, annotations: dict[str, str]) -> dict[str, Any]:
    resources = {
        name: f"{amount}m" if name == "cpu" else str(amount)
        for name, amount in {"pods": KUBELET_MAX_PODS, **machine.allocatable}.items()
        if name != NATIVE_GPU
    }
    labels = {
        f"{PREFIX}managed": "true",
        "kubernetes.io/hostname": machine.name[:_LONGEST_LABEL].rstrip("-."),
        "kubernetes.io/os": "linux",
        **machine.labels,
    }
    return {
        "metadata": {"name": machine.name, "labels": labels, "annotations": annotations},
        "spec": NodeSpec(unschedulable=machine.cordoned, taints=machine.taints),
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": str(machine.ready)}],
        },
    }


def _own_tflops(kind: CardKind, table: ModelTable) -> float | None:
    """A rating on the card would hide the operator's model table, so the usual one is left out."""
    usual = round((table.tflops(kind.model) or 0) * 1000)
    return None if kind.gflops in (0, usual) else kind.gflops / 1000


def _gpu_node(machine: Machine, table: ModelTable) -> dict[str, Any]:
    cards = tuple(
        CardSpec(
            uuid=card.uuid,
            index=card.index,
            model=card.kind.model,
            vram_mib=card.kind.vram_mib,
            tflops=_own_tflops(card.kind, table),
            healthy=card.healthy,
            link=card.link,
            numa=card.numa,
        )
        for card in machine.cards
    )
    return {
        "apiVersion": API_VERSION,
        "kind": "GPUNode",
        "metadata": {"name": machine.name},
        "spec": GpuNodeSpec(gpus=cards),
    }

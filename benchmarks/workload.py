"""Nodes and pods for the benchmarks that run on a sandbox."""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from gpuweave.sandbox.handle import Sandbox
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.placement.machine import Card, CardKind, Machine

T = TypeVar("T")
Object = dict[str, Any]

NAMESPACE = "default"
CARDS_PER_NODE = 8
ZONES = 10
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CPU_MILLI, _MEMORY_MIB = 96_000, 768 << 10
A100 = CardKind("NVIDIA A100-SXM4-80GB", 81920)
_REQUESTS = [
    *({"share": share} for share in ("0.1", "0.125", "0.2", "0.25", "0.33", "0.5", "0.75", "1")),
    *({"vram-request": f"{size}Gi"} for size in (4, 10, 16, 24, 40)),
    {"vram-request": "20Gi", "tflops-request": "60"},
    {"share": "1", "gpu-count": "2"},
]


def fleet(nodes: int) -> list[Machine]:
    return [
        Machine(
            f"node-{number:05}",
            {"cpu": _CPU_MILLI, "memory": _MEMORY_MIB << 20},
            tuple(Card(f"GPU-{number:05}-{i}", i, A100) for i in range(CARDS_PER_NODE)),
            labels={ZONE: f"zone-{number % ZONES}"},
        )
        for number in range(nodes)
    ]


def pod(name: str, requests: dict[str, str], wants: dict[str, str], **spec: Any) -> Object:
    container = {"name": "main", "image": "model", "resources": {"requests": requests}}
    annotations = {names.PREFIX + key: value for key, value in wants.items()}
    return {
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"containers": [container], **spec},
    }


def mixed_pods(count: int, seed: int, *, whole_native_cards: bool = False) -> list[Object]:
    """The same CPU and memory either way: only the way to ask for a GPU differs."""
    draw = random.Random(seed)
    pods = []
    for number in range(count):
        requests = {
            "cpu": draw.choice(("500m", "1", "2", "4", "8")),
            "memory": draw.choice(("2Gi", "8Gi", "16Gi", "32Gi")),
        }
        wants = draw.choice(_REQUESTS)
        made = pod(f"pod-{number:05}", requests, {} if whole_native_cards else wants)
        if whole_native_cards:
            made["spec"]["containers"][0]["resources"]["limits"] = {names.NATIVE_GPU: "1"}
        pods.append(made)
    return pods


def with_anti_affinity(pods: list[Object], groups: int) -> list[Object]:
    """No two pods of a group share a node."""
    for number, made in enumerate(pods):
        term = _join_group(made, number % groups) | {"topologyKey": HOSTNAME}
        made["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
    return pods


def with_spread(pods: list[Object], groups: int) -> list[Object]:
    """Each group is spread evenly over the zones."""
    even = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    for number, made in enumerate(pods):
        made["spec"]["topologySpreadConstraints"] = [_join_group(made, number % groups) | even]
    return pods


def _join_group(made: Object, group: int) -> Object:
    labels = made["metadata"]["labels"] = {"app": f"app-{group}"}
    return {"labelSelector": {"matchLabels": labels}}


def unfit_pods(count: int) -> list[Object]:
    """No two are the same size, and each wants more CPU, memory or GPU memory than a node has."""
    pods = []
    for number in range(count):
        cpu, memory, vram = 1000, 2048, 8192
        match number % 3:
            case 0:
                cpu = _CPU_MILLI + 1 + number
            case 1:
                memory = _MEMORY_MIB + number
            case 2:
                vram = A100.vram_mib + number
        requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
        pods.append(pod(f"large-{number:05}", requests, {"vram-request": f"{vram}Mi"}))
    return pods


async def each(
    items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int = 16
) -> None:
    remaining = iter(items)

    async def work_through() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(work_through() for _ in range(at_once)))


async def submit(kube: Kube, pods: Iterable[Object]) -> None:
    await each(pods, lambda made: kube.create(PODS.path(NAMESPACE), made))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def peak_mib(pid: int) -> float:
    return memory_mib(pid, "VmHWM")


def logged(box: Sandbox, processes: Iterable[str], words: str) -> Iterator[str]:
    for name in processes:
        with box.log(name).open() as log:
            yield from (f"{name}: {line.strip()[-600:]}" for line in log if words in line)


def cpu_report(before: dict[str, float], after: dict[str, float], count: int, unit: str) -> str:
    used = {name: 1000 * (after[name] - before[name]) / count for name in before}
    shown = ", ".join(f"{name} {ms:.2f}" for name, ms in used.items() if ms >= 0.005)
    return f"CPU in ms a {unit}: {shown}"

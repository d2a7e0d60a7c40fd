"""Made-up fleets and request mixes, with every kind of request that a pod can make."""

from collections.abc import Iterator, Sequence
from random import Random

from gpuweave.shared.api.quantity import MIB
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.placement.demand import Demand, resource_needs
from gpuweave.shared.placement.machine import Card, CardKind, Machine

GIB = 1024 * MIB
A100 = CardKind("NVIDIA A100-SXM4-80GB", 81920, 312_000)
L40S = CardKind("NVIDIA L40S", 46068, 362_000)
L4 = CardKind("NVIDIA L4", 23034, 121_000)
NODE_TYPES = ((A100, 8, 96), (A100, 8, 64), (L40S, 4, 64), (L4, 2, 48))
"""A kind of card, how many, and the node's cores."""
MIXES = ("shares", "memory", "training", "models", "any-size")


def fleet_of(nodes: int, types: Sequence[tuple[CardKind, int, int]] = NODE_TYPES) -> list[Machine]:
    machines = []
    for number in range(nodes):
        kind, count, cores = types[number % len(types)]
        cards = tuple(Card(f"GPU-{number}-{index}", index, kind) for index in range(count))
        allocatable = {"cpu": cores * 1000, "memory": cores * 6 * GIB, "pods": 110}
        machines.append(Machine(name=f"node-{number}", allocatable=allocatable, cards=cards))
    return machines


def cards_wanted(demand: Demand) -> float:
    """Measured on an A100, so that it does not depend on where the pod lands."""
    gpu = demand.gpu
    if gpu is None:
        return 0.0
    share = gpu.share_milli / WHOLE_CARD
    return gpu.count * max(share, gpu.vram_mib / A100.vram_mib, gpu.gflops / A100.gflops)


def demands(mix: str, random: Random) -> Iterator[Demand]:
    """An endless stream. Each call draws its own sizes, so no two streams are the same mix."""
    if mix == "any-size":
        while True:
            yield _demand(_request(random.choice(MIXES[:-1]), random), random)
    requests = [_request(mix, random) for _ in range(12)]
    classes = [_demand(random.choice(requests), random) for _ in range(60)]
    while True:
        yield random.choice(classes)


def _request(mix: str, random: Random) -> GpuRequest:
    share = random.randint(50, 900)
    if mix == "memory":
        gflops = random.choice((0, 0, random.randint(20, 200) * 1000))
        return GpuRequest(vram_mib=random.randint(4, 60) * 1024, gflops=gflops)
    if mix == "training" and random.random() < 0.5:
        return GpuRequest(count=random.choice((1, 1, 1, 2, 4, 8)), share_milli=WHOLE_CARD)
    if mix == "models" and random.random() < 0.25:
        return GpuRequest(share_milli=share, models=random.choice((("L40S",), ("L4", "L40S"))))
    return GpuRequest(share_milli=share)


def _demand(request: GpuRequest, random: Random) -> Demand:
    cards = cards_wanted(Demand(gpu=request))
    cpu, memory = (cards * mean * random.uniform(0.3, 1.7) for mean in (9000, 40 * GIB))
    resources = resource_needs({"cpu": int(cpu), "memory": int(memory), "pods": 1})
    return Demand(resources=resources, gpu=None if random.random() < 0.1 else request)

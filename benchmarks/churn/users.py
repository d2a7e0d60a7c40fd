"""All of the churn, running."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from benchmarks.churn.census import Census
from benchmarks.churn.clients import CARDS, PORTS, SLOTS, Clients
from benchmarks.churn.gate import Gate
from benchmarks.churn.pods import Pods
from benchmarks.churn.tenants import Tenants
from gpuweave.sandbox.handle import Sandbox
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.tasks import end_tasks

_NODES = 40


class Users(NamedTuple):
    kube: Kube
    bus: Bus
    gate: Gate
    census: Census
    tenants: Tenants
    pods: Pods
    clients: Clients


@asynccontextmanager
async def users_of(
    box: Sandbox,
    seed: int,
    lease_seconds: int,
    revision: Callable[[], Awaitable[int]],
    pause: float = 0,
) -> AsyncIterator[Users]:
    """They act while their gate is open. `pause` slows the making of pods."""

    def dice(of: str) -> random.Random:
        return random.Random(f"{seed} {of}")

    async with (
        await Kube.connect(box.kubeconfig, compress=False) as kube,
        await Bus.connect(box.bus_access, "churn", wait=True) as bus,
        asyncio.TaskGroup() as tasks,
    ):
        gate, census = Gate(), Census(kube)
        tenants = Tenants(kube, census, dice("tenants"), _NODES)
        pods = Pods(kube, census, tenants, dice("pods"))
        clients = Clients(bus, gate, tenants, dice("clients"), lease_seconds, revision)
        await tenants.set_up()
        steps: list[tuple[int, Callable[[], Awaitable[None]], float]] = [
            (32, pods.make_plain, pause),
            (1, pods.make_gang, 0.1 + 4 * pause),
            (2, pods.make_with_port, 0.1 + 4 * pause),
            (2, pods.make_with_slot, 0.1 + 4 * pause),
            (32, pods.end_one, 0),
            (1, tenants.change_quota, 1),
            (1, tenants.replace_node, 5),
            (1, tenants.replace_team, 10),
            (12, partial(clients.lease, CARDS), 0),
            (3, partial(clients.lease, PORTS), 0),
            (3, partial(clients.lease, SLOTS), 0),
        ]
        loops = [gate.repeat(step, wait) for count, step, wait in steps for _ in range(count)]
        running = [tasks.create_task(loop) for loop in (census.informer.run(), *loops)]
        try:
            yield Users(kube, bus, gate, census, tenants, pods, clients)
        finally:
            await end_tasks(running)

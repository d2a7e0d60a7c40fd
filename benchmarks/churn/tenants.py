"""Namespaces, with their quotas and ReplicaSets, and nodes. No name is used twice."""

import itertools
import random
from contextlib import suppress
from typing import NamedTuple

import msgspec

from benchmarks.churn.census import Census
from benchmarks.workload import A100, Object
from gpuweave.sandbox.install import apply
from gpuweave.sandbox.machines import add_machines
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.meta import NAMESPACES, Kind, KubeObject
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube, NotFound
from gpuweave.shared.kube.listing import list_all
from gpuweave.shared.placement.machine import Card, CardKind, Machine

_REPLICA_SETS = Kind("apps/v1", "replicasets")
_TEAMS = 6
_KINDS = (A100, A100, CardKind("NVIDIA L40S", 46068))
CARDS_PER_NODE = 4


class Team(NamedTuple):
    namespace: str
    owner: Object
    """A reference to its ReplicaSet."""


def machine(name: str, kind: CardKind = A100) -> Machine:
    cards = tuple(Card(f"GPU-{name}-{i}", i, kind) for i in range(CARDS_PER_NODE))
    return Machine(name, {"cpu": 64_000, "memory": 512 << 30}, cards)


class Tenants:
    def __init__(self, kube: Kube, census: Census, dice: random.Random, nodes: int) -> None:
        self.teams: list[Team] = []
        self.owner_uids: list[str] = []
        self.cards = nodes * CARDS_PER_NODE
        self._kube = kube
        self._census = census
        self._dice = dice
        self._nodes = nodes
        self._serial = itertools.count()
        self._leaving: list[str] = []

    async def set_up(self) -> None:
        await add_machines(self._kube, [self._machine() for _ in range(self._nodes)])
        for _ in range(_TEAMS):
            await self._add_team()

    async def replace_team(self) -> None:
        await self._add_team()
        self._leaving.append(self.teams.pop(0).namespace)
        occupied = {pod.metadata.namespace for pod in self._census.pods.values()}
        # The newest to leave may still have a pod on its way.
        for namespace in [name for name in self._leaving[:-2] if name not in occupied]:
            await self._remove_namespace(namespace)
            self._leaving.remove(namespace)

    async def change_quota(self) -> None:
        """Around a team's fair part of the fleet, so that some bite."""
        namespace, dice = self._dice.choice(self.teams).namespace, self._dice
        cards = self.cards / _TEAMS * dice.uniform(0.7, 2)
        total = dice.choice(
            ({"gpus": f"{cards:.1f}"}, {"vram": f"{cards * 64:.0f}Gi"}, {"pods": int(cards * 3)}, 0)
        )
        if total:
            metadata = {"name": "team", "namespace": namespace}
            quota = {"apiVersion": API_VERSION, "kind": "GPUResourceQuota", "metadata": metadata}
            await apply(self._kube, GPU_QUOTAS, quota | {"spec": {"total": total}})
        else:
            await self._kube.delete(GPU_QUOTAS.path(namespace))

    async def replace_node(self) -> None:
        """It goes with its pods still on it, as a lost machine does."""
        with suppress(GpuweaveError):
            await add_machines(self._kube, [self._machine()])
        ours = sorted(name for name in await self.names(NODES) if name.startswith("node-"))
        for name in ours[: -self._nodes]:
            await self._kube.delete(NODES.path(name=name))
        await self.collect_gpu_nodes()

    async def collect_gpu_nodes(self) -> None:
        """Those whose Node is gone."""
        for name in await self.names(GPU_NODES) - await self.names(NODES):
            with suppress(NotFound):
                await self._kube.delete(GPU_NODES.path(name=name))

    async def names(self, kind: Kind) -> set[str]:
        listing = await list_all(self._kube, kind.path(), KubeObject)
        return {item.metadata.name for item in listing.items}

    def _machine(self) -> Machine:
        return machine(f"node-{next(self._serial):06}", self._dice.choice(_KINDS))

    async def _add_team(self) -> None:
        namespace = f"team-{next(self._serial)}"
        await self._kube.create(NAMESPACES.path(), {"metadata": {"name": namespace}})
        labels = {"app": "web"}
        containers = [{"name": "main", "image": "model"}]
        template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        made = await self._kube.create(
            _REPLICA_SETS.path(namespace), {"metadata": {"name": "web"}, "spec": spec}
        )
        uid = msgspec.json.decode(made, type=KubeObject).metadata.uid
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
        self.teams.append(Team(namespace, owner | {"uid": uid}))
        self.owner_uids.append(uid)

    async def _remove_namespace(self, name: str) -> None:
        """A bare sandbox has no controller to empty it."""
        with suppress(NotFound):
            for kind in (GPU_QUOTAS, _REPLICA_SETS):
                await self._kube.delete(kind.path(name))
            await self._kube.delete(NAMESPACES.path(name=name))
            ending = await self._kube.get(NAMESPACES.path(name=name), Object)
            path = NAMESPACES.path(name=name, subresource="finalize")
            await self._kube.call("PUT", path, ending | {"spec": {}})

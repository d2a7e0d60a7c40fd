"""Makes and ends pods as fast as they bind, and at times fills the fleet so that many wait."""

import asyncio
import itertools
import random
import time
from contextlib import suppress

from benchmarks import workload
from benchmarks.churn.census import Census, SeenPod, Stage
from benchmarks.churn.tenants import Team, Tenants
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube, NotFound

AT_ONCE = {"gracePeriodSeconds": 0}

_WANTS = [
    *({"share": share} for share in ("0.1", "0.125", "0.2", "0.25", "0.25", "0.33", "0.5", "1")),
    *({"vram-request": f"{size}Gi"} for size in (4, 10, 16, 24, 40)),
    {"share": "0.25", "gpu-count": "2"},
]
_ENABLED_REPLICAS = 4
# The fleet holds about 2.7 pods a card. Their number swings from under that to over it.
_PODS_A_CARD = (1.8, 2.8)
_BINDS_A_SWING = 2000
_SLACK = 64
_MOST_WAITING = 160
_WAITING_IN_A_CROWD = 150
_LINGER_SECONDS = 0.5
_PATIENCE_SECONDS = 30
_IDLE_SECONDS = 0.05


class Pods:
    def __init__(self, kube: Kube, census: Census, tenants: Tenants, dice: random.Random) -> None:
        self.crowd = False
        """While it is set, pods are made until many wait."""
        self._kube = kube
        self._census = census
        self._tenants = tenants
        self._dice = dice
        self._serial = itertools.count()
        self._ending: set[str] = set()

    async def make_plain(self) -> None:
        if team := await self._next_team():
            await self._make(team, self._dice.choice(_WANTS))

    async def make_gang(self) -> None:
        if team := await self._next_team():
            size = self._dice.randint(2, 4)
            gang = {"gang": f"gang-{next(self._serial)}", "gang-size": str(size)}
            wants = self._dice.choice(_WANTS) | gang
            for _ in range(size):
                await self._make(team, wants)

    async def make_with_port(self) -> None:
        if team := await self._next_team():
            await self._make(team, {"share": "0.1", "host-port": "auto", "port-name": "http"})

    async def make_with_slot(self) -> None:
        if team := await self._next_team():
            wants = {"share": "0.2", "enabled-replicas": str(_ENABLED_REPLICAS)}
            await self._make(team, wants, ownerReferences=[team.owner])

    async def end_one(self) -> None:
        """In an outage the waiting pods pile up, and the bound ones stay."""
        pod = self._oldest("over", _LINGER_SECONDS) or self._oldest("waiting", _PATIENCE_SECONDS)
        is_due = self._wanted() < _SLACK and len(self._census.since["waiting"]) < _MOST_WAITING
        if pod is None and is_due:
            pod = self._oldest("bound", 0)
        await (self._end_with_gang(pod) if pod else asyncio.sleep(_IDLE_SECONDS))

    async def make_room(self, count: int) -> None:
        """Ends what is over, what is on a lost node as Kubernetes would, and some more."""
        nodes = await self._tenants.names(NODES)
        for lost in list(self._census.pods.values()):
            if lost.spec.node_name and lost.spec.node_name not in nodes:
                await self._end_with_gang(lost, at_once=True)
        while pod := self._oldest("over", 0):
            await self._end_with_gang(pod)
        for _ in range(count):
            if pod := self._oldest("bound", 0):
                await self._end_with_gang(pod)

    def _wanted(self) -> float:
        """How many more pods there should be."""
        (fewest, most), census = _PODS_A_CARD, self._census
        if self.crowd:
            return _WAITING_IN_A_CROWD - len(census.since["waiting"])
        swing = abs(census.binds % _BINDS_A_SWING * 2 / _BINDS_A_SWING - 1)
        return self._tenants.cards * (fewest + swing * (most - fewest)) - len(census.pods)

    async def _next_team(self) -> Team | None:
        if self._wanted() > 0:
            return self._dice.choice(self._tenants.teams)
        await asyncio.sleep(_IDLE_SECONDS)
        return None

    async def _make(self, team: Team, wants: dict[str, str], **metadata: object) -> None:
        pod = workload.pod(f"pod-{next(self._serial)}", {}, wants)
        # Untracked fields spare the API server, which limits the pace.
        pod["metadata"] |= {"managedFields": [{}], **metadata}
        if "port-name" in wants:
            pod["spec"]["containers"][0]["ports"] = [{"name": "http", "containerPort": 8000}]
        await self._kube.create(PODS.path(team.namespace), pod)

    def _oldest(self, stage: Stage, seconds: float) -> SeenPod | None:
        for key, since in self._census.since[stage].items():
            if since > time.monotonic() - seconds:
                break
            if key not in self._ending:
                return self._census.pods[key]
        return None

    async def _end_with_gang(self, pod: SeenPod, at_once: bool = False) -> None:
        pods = self._census.pods.values()
        members = [other for other in pods if other.gang == pod.gang] if pod.gang else [pod]
        keys = {member.metadata.key for member in members}
        self._ending |= keys
        try:
            for member in members:
                with suppress(NotFound):
                    await self._end(member, at_once)
        finally:
            # By then the watch has shown what came of it.
            asyncio.get_running_loop().call_later(1, self._ending.difference_update, keys)

    async def _end(self, pod: SeenPod, at_once: bool) -> None:
        """No kubelet runs, so a pod that ends gently is removed in a later turn."""
        path = PODS.path(pod.metadata.namespace, pod.metadata.name)
        way = self._dice.random() if pod.stage == "bound" and not at_once else 1
        if way < 0.05:
            await self._kube.delete(path)
        elif way < 0.1:
            phase = self._dice.choice(("Succeeded", "Failed"))
            await self._kube.patch(f"{path}/status", {"status": {"phase": phase}})
        else:
            await self._kube.delete(path, AT_ONCE)

"""Makes and ends pods as fast as they bind, and keeps the fleet so full that some wait."""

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
# With fewer waiting, pods are made. With more, pods are ended.
_FEW_WAITING, _MANY_WAITING = 16, 48
_PATIENCE_SECONDS = 20
_LINGER_SECONDS = 0.5
_IDLE_SECONDS = 0.02
# Ended pods may be this far ahead of binds, so that an outage does not empty the fleet.
_ENDS_AHEAD = 40


class Pods:
    def __init__(self, kube: Kube, census: Census, tenants: Tenants, dice: random.Random) -> None:
        self._kube = kube
        self._census = census
        self._tenants = tenants
        self._dice = dice
        self._serial = itertools.count()
        self._ending: set[str] = set()
        self._ended = 0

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
        census = self._census
        pod = self._oldest("over", _LINGER_SECONDS) or self._oldest("waiting", _PATIENCE_SECONDS)
        if pod is None and len(census.since["waiting"]) >= _FEW_WAITING:
            # Slowly even so: what waits may need more room than has been made.
            if self._ended >= census.binds + _ENDS_AHEAD:
                await asyncio.sleep(1)
            self._ended = max(census.binds, min(self._ended + 1, census.binds + _ENDS_AHEAD))
            pod = self._oldest("bound", 0)
        if pod is None:
            await asyncio.sleep(_IDLE_SECONDS)
            return
        await self._end_with_gang(pod)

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

    async def _next_team(self) -> Team | None:
        if len(self._census.since["waiting"]) < _MANY_WAITING:
            return self._dice.choice(self._tenants.teams)
        await asyncio.sleep(_IDLE_SECONDS)
        return None

    async def _make(self, team: Team, wants: dict[str, str], **metadata: object) -> None:
        pod = workload.pod(f"pod-{next(self._serial)}", {}, wants)
        pod["metadata"] |= metadata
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

"""One node's agent. Each round reads the driver, and brings the API into line with it.

The Lease is renewed only by a round, so a driver that hangs makes the agent fall silent.
"""

import asyncio
import logging
import math
import time
from typing import Any

from gpuweave.services.node_agent.inventory import cards_to_list, upgrade_label
from gpuweave.services.node_agent.metrics import Health, UsageMetrics
from gpuweave.services.node_agent.nvml import Nvml, NvmlFailure
from gpuweave.services.node_agent.reading import Reading
from gpuweave.services.node_agent.settings import AgentSettings
from gpuweave.services.node_agent.usage import Usage, usage_of
from gpuweave.services.node_agent.warden import Warden
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.gpu_node import (
    CARDS_USABLE,
    DRIVER_READY,
    GPU_NODES,
    CardSpec,
    GpuNode,
    GpuNodeSpec,
    GpuNodeStatus,
)
from gpuweave.shared.api.meta import Condition, KubeObject, ObjectMeta
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict, Kube, KubeError
from gpuweave.shared.kube.conditions import condition
from gpuweave.shared.kube.heartbeats import send_heartbeat
from gpuweave.shared.kube.informer import Informer, watch_one
from gpuweave.shared.kube.status import replace_status

log = logging.getLogger(__name__)

_Trouble = tuple[str, str]
"""A condition's reason and message."""


class DriverReplaced(GpuweaveError):
    """A process keeps the NVML library that it first loaded, which a new driver refuses."""


class Agent:
    def __init__(
        self, kube: Kube, nvml: Nvml, settings: AgentSettings, metrics: UsageMetrics
    ) -> None:
        self._kube = kube
        self._nvml = nvml
        self._settings = settings
        self._metrics = metrics
        self._name = name = settings.node_name
        self._warden = Warden(kube)
        self._nodes = watch_one(kube, NODES, "", name, KubeObject)
        self._gpu_nodes = watch_one(kube, GPU_NODES, "", name, GpuNode)
        self._pods = Informer(
            kube, PODS.path(), Pod, query={"fieldSelector": f"spec.nodeName={name}"}
        )
        self._informers: list[Informer[Any]] = [self._nodes, self._gpu_nodes, self._pods]
        self._faults: dict[str, str] = {}
        """By card, until the GPUNode has them."""
        self._renewed_at = -math.inf
        self._has_let_go = False

    async def synced(self) -> None:
        for informer in self._informers:
            await informer.synced.wait()

    async def run(self) -> None:
        """Ends only with DriverReplaced, in an ExceptionGroup."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for informer in self._informers:
                    tasks.create_task(informer.run())
                await self.synced()
                while True:
                    await self._try_round()
                    settings = self._settings
                    await asyncio.sleep(min(settings.poll_seconds, settings.renew_seconds))
        finally:
            self._metrics.by_node.pop(self._name, None)
            self._metrics.health.pop(self._name, None)

    async def _try_round(self) -> None:
        node = self._nodes.objects.get(self._name)
        if node is None:
            log.warning("there is no Node %s: check GPUWEAVE_NODE_NAME", self._name)
            return
        try:
            await self._round(node.metadata)
        except Conflict:
            log.debug("the GPUNode %s has changed, and the next round sees it", self._name)
        except KubeError as error:
            log.warning("cannot report on the node %s, retrying: %s", self._name, error)

    async def _round(self, node: ObjectMeta) -> None:
        reading, trouble = await self._read(node)
        await self._renew(node)
        gpu_node = self._gpu_nodes.objects.get(self._name)
        listed = gpu_node.spec.gpus if gpu_node else ()
        cards = cards_to_list(listed, reading.cards if reading else listed, self._faults)
        gpu_node = await self._write_cards(node, gpu_node, cards)
        self._faults.clear()
        self._metrics.health[self._name] = Health(not (reading or self._has_let_go), cards)
        await self._write_status(node, gpu_node, reading or Reading(), trouble)
        pods = list(self._pods.objects.values())
        usage = usage_of(pods, reading.processes if reading else ())
        if reading:
            self._metrics.by_node[self._name] = usage
        else:
            # With no reading, a card that is not listed may still be there.
            known = {card.uuid for card in cards}
            usage = Usage([use for use in usage.uses if use.uuid in known])
        # After the write, so that an evicted pod's successor is kept off the dead card.
        await self._warden.act(node, cards, usage, {p.metadata.uid: p.metadata for p in pods})

    async def _read(self, node: ObjectMeta) -> tuple[Reading | None, _Trouble | None]:
        reading, trouble = None, None
        if label := upgrade_label(node.labels):
            self._has_let_go = True
            trouble = "DriverUpgrade", f"the driver is being upgraded ({label})"
        elif self._has_let_go:
            raise DriverReplaced("the driver upgrade is over: a restart loads the new NVML")
        else:
            try:
                reading = await asyncio.to_thread(self._nvml.read)
            except NvmlFailure as error:
                trouble = "NvmlFailed", str(error)
        for uuid, xid in await asyncio.to_thread(self._nvml.xids):
            if self._settings.is_fatal(xid):
                self._faults.setdefault(uuid, f"Xid {xid}")
        if trouble:
            self._metrics.by_node.pop(self._name, None)
            await asyncio.to_thread(self._nvml.close)
        return reading, trouble

    async def _renew(self, node: ObjectMeta) -> None:
        settings, now = self._settings, time.monotonic()
        if now - self._renewed_at >= settings.renew_seconds:
            await send_heartbeat(self._kube, settings.namespace, node, settings.silence_seconds)
            self._renewed_at = now

    async def _write_cards(
        self, node: ObjectMeta, seen: GpuNode | None, cards: tuple[CardSpec, ...]
    ) -> GpuNode:
        spec = GpuNodeSpec(gpus=cards, agent=True)
        if seen is None:
            kind = {"apiVersion": API_VERSION, "kind": "GPUNode"}
            item = {**kind, "metadata": {"name": node.name}, "spec": spec}
            reply = await self._kube.create(GPU_NODES.path(), item)
        elif seen.spec != spec:
            version = {"resourceVersion": seen.metadata.resource_version}
            patch = {"metadata": version, "spec": {"gpus": cards, "agent": True}}
            reply = await self._kube.patch(GPU_NODES.path(name=node.name), patch)
        else:
            return seen
        return decode_json(reply, GpuNode)

    async def _write_status(
        self, node: ObjectMeta, gpu_node: GpuNode, reading: Reading, trouble: _Trouble | None
    ) -> None:
        before = gpu_node.status.conditions if gpu_node.status else ()
        unusable = [
            f"card {card.index} ({card.uuid}) is unhealthy: {card.fault or 'marked by hand'}"
            for card in gpu_node.spec.gpus
            if not card.healthy
        ]
        unusable += reading.left_out
        conditions = (
            _unless(before, DRIVER_READY, trouble),
            _unless(
                before, CARDS_USABLE, ("CardsUnusable", "; ".join(unusable)) if unusable else None
            ),
        )
        status = GpuNodeStatus(gpu_node.metadata.generation, conditions)
        if status != gpu_node.status and await replace_status(
            self._kube, GPU_NODES, gpu_node.metadata, status
        ):
            for news in conditions:
                if news.status == "False" and news not in before:
                    await self._warden.warn("Node", node, news.reason, news.message)


def _unless(before: tuple[Condition, ...], type_: str, trouble: _Trouble | None) -> Condition:
    return condition(before, type_, trouble is None, *(trouble or (type_, "")))

"""In place of Karpenter and its cloud: answers each NodeClaim with a simulated node.

The cloud sells what the GPUNodeClasses offer. An annotation on the class makes an offer go wrong.
"""

import asyncio
import logging
import os
import sys
from contextlib import suppress

from gpuweave.sandbox.machines import add_machines
from gpuweave.shared.api.amounts import thousandths, whole_mib
from gpuweave.shared.api.karpenter import INSTANCE_TYPE, NODE_CLAIMS, NodeClaim, fixed_labels
from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.names import BOUGHT_FOR
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.provisioning import NODE_CLASSES, GpuNodeClass, OfferSpec
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict, Kube, NotFound
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.listing import list_all
from gpuweave.shared.placement.machine import Card, CardKind, Machine
from gpuweave.shared.runner import Runtime, Service, run_service
from gpuweave.shared.settings import Settings

log = logging.getLogger(__name__)

FAULT_PREFIX = "sandbox.gpuweave.io/"
_FINALIZER = "karpenter.sh/termination"
_RETRY_SECONDS = 1
_DISK = "100Gi"


class Cloud:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self.claims = Informer(kube, NODE_CLAIMS.path(), NodeClaim, self._claim_changed)

    async def work(self) -> None:
        while True:
            name = await self._queue.get()
            try:
                with suppress(Conflict, NotFound):
                    await self._serve(await self._kube.get(NODE_CLAIMS.path(name=name), NodeClaim))
            except GpuweaveError as error:
                log.warning("cannot serve the NodeClaim %s: %s", name, error)
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._queue.put_nowait, name)

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new:
            self._queue.put_nowait(new.metadata.name)

    async def _serve(self, claim: NodeClaim) -> None:
        path = NODE_CLAIMS.path(name=claim.metadata.name)
        # As in a cloud, the node's name cannot be told from its claim's.
        node = f"sim-{claim.metadata.uid[:8]}"
        if claim.metadata.deletion_timestamp:
            with suppress(NotFound):
                await self._kube.delete(NODES.path(name=node))
            await self._kube.patch(path, {"metadata": {"finalizers": None}})
        elif not claim.status.node_name:
            await self._launch(claim, path, node)

    async def _launch(self, claim: NodeClaim, path: str, node: str) -> None:
        labels = claim.metadata.labels | fixed_labels(claim.spec.requirements)
        offer, fault = await self._offer(claim, labels.get(INSTANCE_TYPE, ""))
        if offer is None or fault == "sold-out":
            log.info("no capacity for %s: deleting it", claim.metadata.name)
            await self._kube.delete(path)
            return
        if fault == "never-joins":
            return
        await self._kube.patch(path, {"metadata": {"finalizers": [_FINALIZER]}})
        if await self._kube.find(NODES.path(name=node), KubeObject) is None:
            kind = CardKind(offer.gpu_model, offer.vram_mib)
            amounts = {"cpu": thousandths(offer.cpu), "memory": whole_mib(offer.memory) << 20}
            disk = _DISK if offer.ephemeral_storage is None else offer.ephemeral_storage
            amounts["ephemeral-storage"] = whole_mib(disk) << 20
            count = 0 if fault == "no-cards" else offer.gpu_count
            cards = tuple(Card(f"GPU-{claim.metadata.uid}-{i}", i, kind) for i in range(count))
            bought_for = claim.metadata.annotations.get(BOUGHT_FOR, "")
            machine = Machine(
                node, amounts, cards, labels, claim.spec.taints, bought_for=bought_for
            )
            await add_machines(self._kube, [machine], with_agent=True)
        done = [{"type": type_, "status": "True"} for type_ in ("Launched", "Registered")]
        await self._kube.patch(f"{path}/status", {"status": {"nodeName": node, "conditions": done}})

    async def _offer(self, claim: NodeClaim, instance_type: str) -> tuple[OfferSpec | None, str]:
        for node_class in (await list_all(self._kube, NODE_CLASSES.path(), GpuNodeClass)).items:
            is_its = node_class.spec.karpenter.node_class_ref == claim.spec.node_class_ref
            if is_its and (offer := node_class.offer(instance_type)):
                return offer, node_class.metadata.annotations.get(FAULT_PREFIX + instance_type, "")
        return None, ""


async def _main(runtime: Runtime, _: Settings) -> None:
    cloud = Cloud(runtime.kube)
    runtime.spawn("claims", cloud.claims.run())
    await cloud.claims.synced.wait()
    runtime.spawn("worker", cloud.work())
    runtime.ready()
    await runtime.stopping()


if __name__ == "__main__":
    sys.exit(run_service(Service("karpenter", Settings, _main), os.environ))

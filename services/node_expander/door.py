"""Closes a node to new grants, and finds out who is still inside."""

import time
from collections.abc import Mapping

from gpuweave.shared.api.bus import LONGEST_LEASE_SECONDS, ErrorCode
from gpuweave.shared.api.gpu_messages import CLOSE, CloseRequest
from gpuweave.shared.api.karpenter import CLAIM_LABEL
from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.node import MARKS, NODES, OUR_MARKS
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.kube.listing import list_all
from gpuweave.shared.placement.holder import bound_holder

_RENEW_SECONDS = 30


def users_mark(annotations: Mapping[str, str]) -> str:
    """A Node's do-not-disrupt mark, unless gpu-allocator set it."""
    ours = [key.strip() for key in annotations.get(OUR_MARKS, "").split(",")]
    marks = (key for key in MARKS if annotations.get(key, "").strip().lower() == "true")
    return next((key for key in marks if key not in ours), "")


class Door:
    def __init__(self, kube: Kube, bus: Bus, leadership: Leadership) -> None:
        self._kube = kube
        self._bus = bus
        self._leadership = leadership
        self._closed_at: dict[str, float] = {}

    async def close(self, node: str) -> int:
        """Returns how many hold cards there, once no bind to it is in flight.

        The closure is long, so that it outlasts an outage of the expander. The claim's phase is
        written first, and tells a successor to open the node again.
        """
        holders = await self._ask(CloseRequest(node, True, LONGEST_LEASE_SECONDS))
        now = time.monotonic()
        recent = {name: at for name, at in self._closed_at.items() if now < at + _RENEW_SECONDS}
        self._closed_at = recent | {node: now}
        return holders

    async def keep_closed(self, node: str) -> None:
        if node not in self._closed_at or time.monotonic() > self._closed_at[node] + _RENEW_SECONDS:
            await self.close(node)

    async def open(self, node: str) -> None:
        self._closed_at.pop(node, None)
        await self._ask(CloseRequest(node, closed=False))

    async def has_gone(self, node: str, claim: str) -> bool:
        """If so, the closure is lifted: clouds give a node's name to later ones."""
        found = await self._find(node)
        if found and found.metadata.labels.get(CLAIM_LABEL) == claim:
            await self.keep_closed(node)
            return False
        await self.open(node)
        return True

    async def pods_on(self, node: str) -> list[Pod]:
        """Of every scheduler, less those that have ended or that go with their node."""
        query = {"fieldSelector": f"spec.nodeName={node}"}
        pods = (await list_all(self._kube, PODS.path(), Pod, query)).items
        held = ((pod, bound_holder(pod)) for pod in pods if not pod.finished)
        return [pod for pod, holder in held if holder.may_use_cards or not holder.pinned]

    async def mark_on(self, node: str) -> str:
        found = await self._find(node)
        return users_mark(found.metadata.annotations) if found else ""

    async def obstacle(self, node: str) -> str:
        """Why the node must stay, as the API server has it at this moment."""
        if mark := await self.mark_on(node):
            return f"it is marked {mark}"
        pods = await self.pods_on(node)
        return f"the pod {pods[0].metadata.key} runs there" if pods else ""

    async def _find(self, node: str) -> KubeObject | None:
        return await self._kube.find(NODES.path(name=node), KubeObject)

    async def _ask(self, request: CloseRequest) -> int:
        await self._leadership.held()
        try:
            return (await self._bus.call(CLOSE, request)).holders
        except BusError as error:
            if error.code is ErrorCode.NOT_FOUND and not await self._find(request.node):
                return 0
            raise

"""Carries decisions out, many pods at once: hold in the ledger, check the lease, bind.

A hold ends here only when the pod is certainly unbound and no Binding can still land. In every
other case the watch has the last word.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from opentelemetry.trace import Span, StatusCode

from gpuweave.services.gpu_allocator.binding import binding
from gpuweave.services.gpu_allocator.fence import fence_pod, is_final, read_pod
from gpuweave.services.gpu_allocator.ledger import Ledger
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.kube.client import Kube, KubeError
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import Machine

log = logging.getLogger(__name__)

_CALLS_AT_ONCE = 32


class Decision(NamedTuple):
    key: str
    holder: Holder
    machine: Machine
    annotations: dict[str, str]
    span: Span


class Binder:
    def __init__(
        self,
        kube: Kube,
        cluster: Cluster,
        ledger: Ledger,
        leadership: Leadership,
        on_bound: Callable[[Decision, Pod], None],
        on_undone: Callable[[Decision, KubeError | None], None],
    ) -> None:
        self.in_flight = 0
        self._kube = kube
        self._cluster = cluster
        self._ledger = ledger
        self._leadership = leadership
        self._on_bound = on_bound
        self._on_undone = on_undone
        self._tasks = asyncio.TaskGroup()
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._by_node: Counter[str] = Counter()
        self._finished = asyncio.Event()

    async def run(self) -> None:
        async with self._tasks:
            await asyncio.Event().wait()

    def start(self, decision: Decision) -> None:
        self._cluster.hold(decision.holder)
        self.in_flight += 1
        self._by_node[decision.holder.node] += 1
        self._tasks.create_task(self._carry_out(decision))

    async def until_at_most(self, in_flight: int) -> None:
        await self._until(lambda: self.in_flight <= in_flight)

    async def until_none_to(self, node: str) -> None:
        await self._until(lambda: node not in self._by_node)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._finished.clear()
            await self._finished.wait()

    async def _carry_out(self, decision: Decision) -> None:
        node = decision.holder.node
        try:
            if decision.holder.slices:
                await self._ledger.commit(node)
                decision.span.add_event("held")
            await self._bind(decision)
        finally:
            decision.span.end()
            self.in_flight -= 1
            self._by_node[node] -= 1
            if not self._by_node[node]:
                del self._by_node[node]
            self._finished.set()

    async def _bind(self, decision: Decision) -> None:
        async with self._calls:
            # Read before the check: any later leader fences this version before it grants.
            pod = self._unbound_pod(decision)
            await self._leadership.held()
            if pod is None:
                return
            if not self._still_sound(decision):
                self._undo(decision, None)
                return
            path = PODS.path(pod.metadata.namespace, pod.metadata.name, "binding")
            try:
                await self._kube.create(
                    path, binding(pod, decision.holder.node, decision.annotations)
                )
            except KubeError as error:
                failure = error
            else:
                decision.span.add_event("bound")
                self._on_bound(decision, pod)
                return
        decision.span.set_status(StatusCode.ERROR, str(failure))
        await self._settle(decision, pod, failure)

    async def _settle(self, decision: Decision, pod: Pod, failure: KubeError) -> None:
        log.info("the bind of %s failed: %s", decision.key, failure)
        if not is_final(failure):
            await self._leadership.held()
            await fence_pod(self._kube, pod)
        current = await read_pod(self._kube, pod)
        if current is None:
            return
        if not current.spec.node_name:
            self._undo(decision, failure)
        elif decision.annotations.items() <= current.metadata.annotations.items():
            self._on_bound(decision, current)

    def _unbound_pod(self, decision: Decision) -> Pod | None:
        pod = self._cluster.pods.objects.get(decision.key)
        held = self._cluster.fleet.holders.get(decision.holder.id) is decision.holder
        return pod if held and pod and not pod.spec.node_name else None

    def _still_sound(self, decision: Decision) -> bool:
        """The ledger can be slow to answer, and the node may have changed meanwhile."""
        node = self._cluster.fleet.nodes.get(decision.holder.node)
        return (
            node is not None
            and node.machine is decision.machine
            and not node.closed
            and not (decision.holder.slices and node.other_owner)
        )

    def _undo(self, decision: Decision, failure: KubeError | None) -> None:
        if self._unbound_pod(decision) is not None:
            self._cluster.release(decision.holder.id)
            self._on_undone(decision, failure)

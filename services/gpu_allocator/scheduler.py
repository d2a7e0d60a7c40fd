"""The scheduling loop: decides the next waiting pod in memory, and hands it to the binder."""

import asyncio
import time

from opentelemetry.trace import Tracer

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.binder import Binder, Decision
from gpuweave.services.gpu_allocator.binding import grant_annotations
from gpuweave.services.gpu_allocator.queue import Waiting
from gpuweave.shared.api import names
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.packing.policy import Policy
from gpuweave.shared.telemetry import parent_context

# Decisions come in batches, so that holds on one node share a write to the ledger.
_WINDOW = 192
_BATCH = 96
_LONGEST_TURN_SECONDS = 0.02


class Scheduler:
    def __init__(
        self,
        cluster: Cluster,
        backlog: Backlog,
        policy: Policy,
        binder: Binder,
        tracer: Tracer,
        cdi_prefix: str,
    ) -> None:
        self._cluster = cluster
        self._backlog = backlog
        self._policy = policy
        self._binder = binder
        self._tracer = tracer
        self._cdi_prefix = cdi_prefix
        self._stopped = False

    def stop(self) -> None:
        """Decides nothing more. What is in flight goes on."""
        self._stopped = True

    async def run(self) -> None:
        while True:
            await self._backlog.changed.wait()
            await self._binder.until_at_most(_WINDOW - _BATCH)
            self._backlog.changed.clear()
            if not self._stopped and self._take_turn():
                self._backlog.changed.set()
                await asyncio.sleep(0)

    def _take_turn(self) -> bool:
        """Says whether it left work undone."""
        self._backlog.wake()
        deadline = time.monotonic() + _LONGEST_TURN_SECONDS
        while (waiting := self._backlog.queue.first()) is not None:
            self._decide(waiting)
            if self._binder.in_flight >= _WINDOW or time.monotonic() > deadline:
                return True
        return False

    def _decide(self, waiting: Waiting) -> None:
        started = time.time_ns()
        fleet, demand = self._cluster.fleet, waiting.demand
        placement = place(fleet, demand, self._policy)
        if placement is None:
            self._backlog.park(demand)
            return
        self._backlog.queue.remove(waiting.uid)
        pod = self._cluster.pods.objects[waiting.key]
        machine = fleet.nodes[placement.node].machine
        assert machine is not None
        annotations = {}
        if demand.gpu is not None:
            annotations = grant_annotations(demand.gpu, placement.slices, machine, self._cdi_prefix)
        span = self._tracer.start_span(
            "bind",
            parent_context(pod.metadata.annotations.get(names.TRACEPARENT)),
            attributes={
                "k8s.namespace.name": pod.metadata.namespace,
                "k8s.pod.name": pod.metadata.name,
                "k8s.node.name": placement.node,
            },
            start_time=started,
        )
        holder = pod_holder(pod, placement.node, placement.slices, placement.volumes)
        self._binder.start(Decision(waiting.key, holder, machine, annotations, span))

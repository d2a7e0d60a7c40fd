"""The scheduling loop: decides the next waiting pod in memory, and hands it to the binder."""

import asyncio
import logging
import time

from opentelemetry.trace import INVALID_SPAN, Span, Tracer

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.binder import Binder, Decision
from gpuweave.services.gpu_allocator.binding import dpu_annotations, grant_annotations, uses_mps
from gpuweave.services.gpu_allocator.planner import Planner
from gpuweave.services.gpu_allocator.queue import Waiting
from gpuweave.shared.api import names
from gpuweave.shared.api.gang import GangKey
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.decide import has_room
from gpuweave.shared.placement.holder import Holder, pod_holder
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.packing.policy import Policy
from gpuweave.shared.placement.plan import Member, holder_for
from gpuweave.shared.telemetry import is_dropped, parent_context

log = logging.getLogger(__name__)

# Decisions come in batches, so that holds on one node share a write to the ledger.
_WINDOW = 256
_BATCH = 64
# Short, or the API server would run out of Bindings while we decide.
_LONGEST_TURN_SECONDS = 0.008


class Scheduler:
    def __init__(
        self,
        cluster: Cluster,
        backlog: Backlog,
        policy: Policy,
        planner: Planner,
        binder: Binder,
        tracer: Tracer,
        cdi_prefix: str,
    ) -> None:
        self._cluster = cluster
        self._backlog = backlog
        self._policy = policy
        self._planner = planner
        self._binder = binder
        self._tracer = tracer
        self._cdi_prefix = cdi_prefix
        self._stopped = False

    def stop(self) -> None:
        """Decides nothing more. What is in flight goes on."""
        self._stopped = True

    async def run(self) -> None:
        changed, loop = self._backlog.changed, asyncio.get_running_loop()
        alarm = loop.call_later(0, changed.set)
        while True:
            await changed.wait()
            await self._binder.until_at_most(_WINDOW - _BATCH)
            changed.clear()
            if self._stopped:
                continue
            while self._backlog.bought_nodes:
                self._follow_purchase(self._cluster.fleet.nodes[self._backlog.bought_nodes.pop()])
            if (delay := self._backlog.waker.wake()) is not None:
                alarm.cancel()
                alarm = loop.call_later(delay, changed.set)
            if self._take_turn():
                changed.set()
            await asyncio.sleep(0)

    def decide(self, head: Waiting) -> bool:
        """Says whether it began to bind."""
        queue = self._backlog.queue
        unit = list(queue.members(head.group)) if isinstance(head.group, GangKey) else [head]
        try:
            decisions = self._decisions(head)
        except Exception:
            log.exception("cannot decide for the pod %s", head.key)
            fault = GpuweaveError("gpu-allocator failed on this pod: see its log")
            for waiting in unit:
                queue.remove(waiting.uid)
                self._backlog.retry(waiting.key, waiting.uid, fault)
            return False
        if decisions:
            self._binder.start(decisions)
        return bool(decisions)

    def _decisions(self, head: Waiting) -> list[Decision]:
        started = time.time_ns()
        holders = self._simple_fit(head)
        if not holders:
            holders, only_lacked_room = self._planner.decide(head)
            if not holders:
                seconds = (time.time_ns() - started) / 1e9
                self._backlog.waker.charge(max(seconds, 0), for_room=only_lacked_room)
        return [self._decision(holder, started) for holder in holders]

    def resume(self, pod: Pod, node: str, slices: tuple[Slice, ...]) -> None:
        """Binds a pod that could not be fenced just as the last leader held it, if that still fits:
        whichever Binding lands, the grant is the same."""
        state = self._cluster.fleet.nodes.get(node)
        if state is None or state.machine is None or not self._backlog.queue.get(pod.metadata.uid):
            return
        uuids = [card.uuid for card in state.machine.cards]
        free = dict(zip(uuids, zip(state.free_vram, state.free_compute, strict=True), strict=True))
        if all(
            part.uuid in free
            and part.vram_mib <= free[part.uuid][0]
            and part.compute_milli <= free[part.uuid][1]
            for part in slices
        ):
            decision = self._decision(pod_holder(pod, node, slices), time.time_ns())
            self._binder.start([decision._replace(in_doubt=True)])

    def _simple_fit(self, waiting: Waiting) -> list[Holder]:
        """Empty also for a gang's member, and for a pod that room is kept for."""
        if waiting.group is not waiting.demand:
            return []
        member = Member(self._cluster.pods.objects[waiting.key], waiting.demand)
        holder = holder_for(self._cluster.fleet, member, self._policy)
        return [holder] if holder else []

    def _follow_purchase(self, node: NodeState) -> None:
        """The pods that a node was bought for go first, but never before a higher priority.

        By age alone, small pods would take a large pod's node, and another would be bought.
        """
        assert node.machine is not None
        queue = self._backlog.queue
        meant = list(
            filter(None, map(queue.get, dict.fromkeys(node.machine.bought_for.split(","))))
        )
        lowest = min((waiting.demand.priority for waiting in meant), default=None)
        if lowest is None:
            return
        uids = {waiting.uid for waiting in meant}
        rivals = (
            h.demand for h in queue.heads() if h.demand.priority > lowest and h.uid not in uids
        )
        floor = max((d.priority for d in rivals if has_room(node, d)), default=lowest)
        for waiting in meant:
            started = time.time_ns()
            if waiting.demand.priority >= floor and (holders := self._simple_fit(waiting)):
                self._binder.start([self._decision(holders[0], started)])

    def _take_turn(self) -> bool:
        """Says whether it left work undone."""
        deadline = time.monotonic() + _LONGEST_TURN_SECONDS
        while (head := self._backlog.queue.first()) is not None:
            self.decide(head)
            if self._binder.in_flight >= _WINDOW or time.monotonic() > deadline:
                return True
        return False

    def _decision(self, holder: Holder, started: int) -> Decision:
        waiting = self._backlog.queue.get(holder.id)
        machine = self._cluster.fleet.nodes[holder.node].machine
        assert waiting is not None and machine is not None
        self._backlog.queue.remove(holder.id)
        pod, demand = self._cluster.pods.objects[waiting.key], waiting.demand
        annotations = dpu_annotations(pod, machine) if demand.needs_dpu else {}
        if requests := demand.requests:
            annotations |= grant_annotations(
                requests, holder.slices, machine, self._cdi_prefix, uses_mps(pod)
            )
        span = self._span(pod.metadata, holder.node, started)
        return Decision(waiting.key, holder, machine, annotations, span)

    def _span(self, pod: ObjectMeta, node: str, started: int) -> Span:
        traceparent = pod.annotations.get(names.TRACEPARENT)
        if is_dropped(traceparent):
            return INVALID_SPAN
        about = {
            "k8s.namespace.name": pod.namespace,
            "k8s.pod.name": pod.name,
            "k8s.node.name": node,
        }
        parent = parent_context(traceparent)
        return self._tracer.start_span("bind", parent, attributes=about, start_time=started)

"""Which pods wait for us, and what their owners have yet to be told.

A standby keeps this too, so that it can decide the moment it leads.
"""

import asyncio
from contextlib import suppress

from gpuweave.services.gpu_allocator.queue import Group, Queue, Waiting
from gpuweave.services.gpu_allocator.waking import Waker
from gpuweave.shared.api import names
from gpuweave.shared.api.gang import GangKey, gang_of
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict
from gpuweave.shared.kube.cluster import Cluster, Observer
from gpuweave.shared.placement.blockers import Blocker
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.packing.policy import Policy

_FIRST_RETRY_SECONDS = 0.01
_LONGEST_RETRY_SECONDS = 10.0


class Backlog(Observer):
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.queue = Queue()
        self.waker = Waker(self.queue, cluster.fleet)
        self.changed = asyncio.Event()
        self.changes = 0
        """Grows with everything that may alter an explanation."""
        self.bind_failures: dict[str, str] = {}
        """By UID."""
        self.unreported: dict[str, None] = {}
        """Keys of pods whose owners have yet to be told why they wait."""
        self.bought_nodes: set[str] = set()
        """Those that have changed since the scheduler last looked."""
        self._cluster = cluster
        self._policy = policy
        self._undone: dict[str, int] = {}
        self._resting: set[str] = set()

    def machine_changed(self, node: str) -> None:
        self.waker.machine_changed(node)
        state = self._cluster.fleet.nodes.get(node)
        if state and state.machine and state.machine.bought_for:
            self.bought_nodes.add(node)
        else:
            self.bought_nodes.discard(node)
        self._note_change()

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        self.waker.holder_changed(old)
        self._note_change()

    def facts_changed(self) -> None:
        self.waker.facts_changed()
        self._note_change()

    def gang_changed(self, gang: GangKey) -> None:
        self.waker.facts_changed()
        self.wake(gang)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        if pod.spec.scheduler_name != names.SCHEDULER:
            return
        if new is not None and new.waits:
            self._consider(new, is_new=old is None)
            return
        self.queue.remove(pod.metadata.uid)
        self._resting.discard(pod.metadata.uid)
        self._undone.pop(pod.metadata.uid, None)
        self.bind_failures.pop(pod.metadata.uid, None)
        self.unreported.pop(pod.metadata.key, None)
        if old is None and pod.spec.node_name:
            # What runs already teaches the policy its mix after a restart.
            with suppress(ValueError):
                self._policy.observe(demand_of(pod))

    def wake(self, group: Group) -> None:
        self.queue.wake(group)
        self._note_change()

    def park(self, group: Group, blocker: Blocker) -> None:
        newcomers = self.queue.park(group, blocker)
        if newcomers:
            # A new member changes what the whole gang is told.
            self.report(self.queue.members(group) if isinstance(group, GangKey) else newcomers)

    def report(self, entries: list[Waiting]) -> None:
        self.unreported |= dict.fromkeys(entry.key for entry in entries)

    def single_out(self, waiting: Waiting) -> Group:
        """Takes a pod from among its equals, so that they need not share its fate."""
        if isinstance(waiting.group, GangKey):
            return waiting.group
        return self.queue.put(
            self._cluster.pods.objects[waiting.key], waiting.demand, waiting.uid
        ).group

    def retry(self, key: str, uid: str, failure: GpuweaveError | None) -> None:
        """Takes back a pod whose decision was undone, after a pause that grows with each time."""
        times = self._undone[uid] = self._undone.get(uid, 0) + 1
        if failure and not (isinstance(failure, Conflict) and times == 1):
            self.bind_failures[uid] = f"The bind failed and will be retried: {failure}"
            self.unreported[key] = None
        pause = min(_FIRST_RETRY_SECONDS * 2 ** min(times, 20), _LONGEST_RETRY_SECONDS)
        self._resting.add(uid)
        asyncio.get_running_loop().call_later(pause, self._rested, key, uid)

    def is_resting(self, uid: str) -> bool:
        return uid in self._resting

    def _rested(self, key: str, uid: str) -> None:
        self._resting.discard(uid)
        pod = self._cluster.pods.objects.get(key)
        if pod is not None and pod.waits:
            self._consider(pod, is_new=False)

    def _consider(self, pod: Pod, is_new: bool) -> None:
        uid, key = pod.metadata.uid, pod.metadata.key
        if uid in self._cluster.fleet.holders or uid in self._resting:
            return
        try:
            demand = demand_of(pod)
        except ValueError:
            self.queue.remove(uid)
            self.unreported[key] = None
            return
        if is_new:
            self._policy.observe(demand)
        if pod.spec.scheduling_gates:
            # Only a stand-in gains a gate, and its pod may be queued already.
            self.queue.remove(uid)
            return
        known = self.queue.get(uid)
        group = gang_of(pod.metadata) or (uid if known and known.group == uid else demand)
        if known and (known.demand, known.group) == (demand, group):
            return
        if group is not demand:
            self.wake(group)
        self.queue.put(pod, demand, group)
        if self.queue.is_parked(group):
            self.unreported[key] = None
        else:
            self.changed.set()

    def _note_change(self) -> None:
        self.changes += 1
        self.changed.set()

"""Which pods wait for us, and when each is worth another decision.

A standby keeps this too, so that it can decide the moment it leads.
"""

import asyncio
from contextlib import suppress

from gpuweave.services.gpu_allocator.queue import Queue
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.reasons import Reason
from gpuweave.shared.kube.client import Conflict, KubeError
from gpuweave.shared.kube.cluster import Cluster, Observer
from gpuweave.shared.placement.decide import has_room
from gpuweave.shared.placement.demand import Demand, demand_of
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.packing.policy import Policy

# Past this many nodes, a full decision for each class is cheaper than a look at each node.
_MOST_NODES_TO_CHECK = 32
_FIRST_RETRY_SECONDS = 0.01
_LONGEST_RETRY_SECONDS = 10.0
# A Binding conflicts with any write to its pod, so a few conflicts are not worth a word.
_QUIET_CONFLICTS = 5


class Backlog(Observer):
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.queue = Queue()
        self.changed = asyncio.Event()
        self.problems: dict[str, tuple[Reason, str]] = {}
        """By pod key: why it waits, where lack of room is not the cause."""
        self.unreported: dict[str, None] = {}
        """Keys of pods whose owners have yet to be told why they wait."""
        self._cluster = cluster
        self._policy = policy
        self._roomier: set[str] = set()
        self._failures: dict[str, int] = {}
        self._resting: set[str] = set()

    def machine_changed(self, node: str) -> None:
        self._made_room(node)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        if old is not None:
            self._made_room(old.node)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        if pod.spec.scheduler_name != names.SCHEDULER:
            return
        if new is not None and new.waits:
            self._consider(new, is_new=old is None)
            return
        self.queue.remove(pod.metadata.uid)
        self._failures.pop(pod.metadata.uid, None)
        self.problems.pop(pod.metadata.key, None)
        self.unreported.pop(pod.metadata.key, None)
        if old is None and pod.spec.node_name:
            # What runs already teaches the policy its mix after a restart.
            with suppress(ValueError):
                self._policy.observe(demand_of(pod))

    def park(self, demand: Demand) -> None:
        self.unreported |= dict.fromkeys(entry.key for entry in self.queue.park(demand))

    def wake(self) -> None:
        """Returns to the queue the classes that the room freed since the last call may serve."""
        if not self._roomier:
            return
        fleet = self._cluster.fleet
        nodes = [fleet.nodes[name] for name in self._roomier if name in fleet.nodes]
        self._roomier.clear()
        many = len(nodes) > _MOST_NODES_TO_CHECK
        self.queue.wake(lambda demand: many or any(has_room(node, demand) for node in nodes))

    def retry(self, key: str, uid: str, failure: KubeError | None) -> None:
        """Takes back a pod whose decision was undone, after a pause that grows with each time."""
        failures = self._failures[uid] = self._failures.get(uid, 0) + 1
        if failure and (not isinstance(failure, Conflict) or failures > _QUIET_CONFLICTS):
            self._report(key, Reason.BIND_FAILED, f"The bind failed and will be retried: {failure}")
        pause = min(_FIRST_RETRY_SECONDS * 2 ** min(failures, 20), _LONGEST_RETRY_SECONDS)
        self._resting.add(uid)
        asyncio.get_running_loop().call_later(pause, self._rested, key, uid)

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
        except ValueError as error:
            self.queue.remove(uid)
            self._report(key, Reason.INVALID, str(error))
            return
        if is_new:
            self._policy.observe(demand)
        if pod.spec.scheduling_gates:
            return
        known = self.queue.get(uid)
        if self.queue.put(pod, demand) is known:
            return
        if self.queue.is_parked(demand):
            self.unreported[key] = None
        else:
            self.changed.set()

    def _report(self, key: str, reason: Reason, message: str) -> None:
        self.problems[key] = reason, message
        self.unreported[key] = None

    def _made_room(self, node: str) -> None:
        self._roomier.add(node)
        self.changed.set()

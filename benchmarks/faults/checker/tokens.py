"""No host port or rollout slot has two bound pods, and no owner has more pods than it enabled.

A terminating pod keeps its ports. Its slot passes to its replacement at once.
"""

from collections import defaultdict

from benchmarks.faults.checker.holders import Pod
from benchmarks.faults.checker.verdict import Promise, Verdict


def host_ports(pod: Pod) -> list[tuple[int, str]]:
    containers = pod.first.spec.containers
    return [(p.host_port, p.protocol) for c in containers for p in c.ports if p.host_port]


def node_ports(pod: Pod, node: str) -> list[str]:
    return [f"host port {number}/{protocol} of {node}" for number, protocol in host_ports(pod)]


def cluster_ports(pod: Pod) -> list[str]:
    port = pod.asked("port") if pod.ours else None
    return [f"automatic host port {port}"] if port else []


def slots(pod: Pod) -> list[str]:
    slot = pod.asked("slot") if pod.ours else None
    return [f"slot {slot}"] if slot else []


def _rollout_owner(pod: Pod) -> str | None:
    if not (pod.ours and pod.asked("enabled-replicas")):
        return None
    return next((o.uid for o in pod.first.metadata.owner_references if o.controller), "")


class Tokens:
    def __init__(self, verdict: Verdict) -> None:
        self.holders: dict[str, list[Pod]] = {}
        self._enabled: dict[str, set[Pod]] = defaultdict(set)
        self._verdict = verdict

    def bound(self, pod: Pod) -> None:
        if ports := cluster_ports(pod) + node_ports(pod, pod.node):
            self._verdict.saw("binds with a port")
            self._take(pod, ports, Promise.PORT)
        self._check_automatic_port(pod)
        if slot := slots(pod):
            self._verdict.saw("binds with a slot")
            self._take(pod, slot, Promise.SLOT)
        if (owner := _rollout_owner(pod)) is not None:
            self._enable(pod, owner)

    def leaving(self, pod: Pod) -> None:
        self._release(pod, slots(pod))
        if (owner := _rollout_owner(pod)) is not None:
            self._enabled[owner].discard(pod)

    def ended(self, pod: Pod) -> None:
        self._release(pod, cluster_ports(pod) + node_ports(pod, pod.node))

    def _check_automatic_port(self, pod: Pod) -> None:
        wanted = pod.asked("host-port") or pod.first.metadata.labels.get("gpuweave.io/host-port")
        if pod.ours and wanted:
            port, real = pod.asked("port"), [str(number) for number, _ in host_ports(pod)]
            if port not in real:
                sentence = f"{pod.key} was given the port {port}, but has the host ports {real}"
                self._verdict.broke(Promise.PORT, sentence)

    def _enable(self, pod: Pod, owner: str) -> None:
        enabled = self._enabled[owner]
        enabled.add(pod)
        # Pods that were admitted before the limit was lowered keep their slots.
        limit = max(int(other.asked("enabled-replicas") or 0) for other in enabled)
        if len(enabled) > limit:
            keys = ", ".join(sorted(other.key for other in enabled))
            sentence = f"{len(enabled)} pods of {owner} are bound, and {limit} enabled: {keys}"
            self._verdict.broke(Promise.SLOT, sentence)
        elif len(enabled) == limit:
            self._verdict.saw("binds that took an owner's last slot")

    def _take(self, pod: Pod, tokens: list[str], promise: Promise) -> None:
        for token in tokens:
            holders = self.holders.setdefault(token, [])
            if holders:
                self._verdict.broke(promise, f"{pod.key} got {token}, which {holders[0].key} has")
            holders.append(pod)

    def _release(self, pod: Pod, tokens: list[str]) -> None:
        for token in tokens:
            if others := [other for other in self.holders.pop(token, ()) if other is not pod]:
                self.holders[token] = others

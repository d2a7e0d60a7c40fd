"""Indexes over the watches: each owner's workers, and each worker's and workload's connections."""

from collections import Counter
from collections.abc import Collection

from gpuweave.services.controller.workloads.pods import Member
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.workload import GpuConnection


class Roster:
    def __init__(self) -> None:
        self.clients: Counter[str] = Counter()
        """How many connections each worker has, by its key."""
        self.sharers: Counter[str] = Counter()
        """How many connections use each workload's shared workers, by its key."""
        self._workers: dict[str, dict[str, Member]] = {}
        self._linked: dict[str, str] = {}
        self._connections: dict[str, set[str]] = {}

    def workers_of(self, owner: ObjectMeta) -> Collection[Member]:
        workers = self._workers.get(owner.uid, {}).values()
        return [worker for worker in workers if worker.metadata.namespace == owner.namespace]

    def connections_of(self, workload_key: str) -> Collection[str]:
        return self._connections.get(workload_key, ())

    def worker_changed(self, old: Member | None, new: Member | None) -> None:
        if old and old.owner_uid:
            del self._workers[old.owner_uid][old.metadata.key]
            if not self._workers[old.owner_uid]:
                del self._workers[old.owner_uid]
        if new and new.owner_uid:
            self._workers.setdefault(new.owner_uid, {})[new.metadata.key] = new

    def connection_changed(self, old: GpuConnection | None, new: GpuConnection | None) -> None:
        if old:
            workload = _workload_key(old)
            self._connections[workload].remove(old.metadata.key)
            if not self._connections[workload]:
                del self._connections[workload]
            self.sharers[workload] -= not old.spec.dedicated
            if not self.sharers[workload]:
                del self.sharers[workload]
            self.link(old.metadata, "")
        if new:
            self._connections.setdefault(_workload_key(new), set()).add(new.metadata.key)
            self.sharers[_workload_key(new)] += not new.spec.dedicated
            self.link(new.metadata, new.status.worker if new.status else "")

    def link(self, connection: ObjectMeta, worker: str) -> None:
        """Also for our own writes, which must count before the watch brings them back."""
        if before := self._linked.pop(connection.key, None):
            self.clients[before] -= 1
            if not self.clients[before]:
                del self.clients[before]
        if worker:
            self._linked[connection.key] = key = f"{connection.namespace}/{worker}"
            self.clients[key] += 1


def _workload_key(connection: GpuConnection) -> str:
    return f"{connection.metadata.namespace}/{connection.spec.workload}"

"""Audits the ledger against the API server's pods, and the store against the ledger.

The pods are listed at the very resourceVersion that the watch has reached. So neither a late
watch nor a bind in flight makes a difference, and each difference is a fault.
"""

import asyncio
import logging
import time
from collections import deque
from http import HTTPStatus

from gpuweave.services.gpu_allocator.drift import Drift, Finding, ListedPod, compare_pods
from gpuweave.services.gpu_allocator.ledger import Ledger
from gpuweave.services.gpu_allocator.metrics import Metrics
from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.bus.kv import StoreUnavailable
from gpuweave.shared.kube.client import Kube, KubeError, KubeRefusal
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.events import EventWriter
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.kube.listing import list_all
from gpuweave.shared.placement.holder import bound_holder

log = logging.getLogger(__name__)

_COMPARED_IN_A_TURN = 500
_MOST_UNTOLD = 100
_NOTES = {
    Drift.GHOST_SHARE: "the ledger kept room for this pod, which is gone or has ended",
    Drift.MISSED_POD: "the ledger lacked this bound pod",
    Drift.CHANGED_GRANT: "the ledger had another node or grant than this pod has",
    Drift.STALE_POD: "the allocator had missed a change to this pod",
    Drift.MISSING_KEY: "the store lacked this node's key",
    Drift.STALE_KEY: "the store had an outdated value in this node's key",
    Drift.ALTERED_KEY: "someone else had written to this node's key in the store",
    Drift.STRAY_KEY: "the store had a key of no node",
}


class Auditor:
    def __init__(
        self,
        kube: Kube,
        cluster: Cluster,
        ledger: Ledger,
        leadership: Leadership,
        metrics: Metrics,
        pace: Pace,
    ) -> None:
        self._kube = kube
        self._cluster = cluster
        self._ledger = ledger
        self._leadership = leadership
        self._metrics = metrics
        self._pace = pace
        self._untold: deque[tuple[Drift, str, ObjectMeta]] = deque(maxlen=_MOST_UNTOLD)
        self._found = asyncio.Event()

    async def run(self, period: float) -> None:
        self._ledger.on_repair = self._key_repaired
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._write_events())
            while True:
                await asyncio.sleep(period)
                await self._audit()

    async def _audit(self) -> None:
        result = "done"
        for part in (self._audit_pods, self._ledger.audit):
            try:
                await part()
            except (KubeError, StoreUnavailable) as error:
                log.warning("cannot finish the audit: %s", error)
                result = "failed"
        self._metrics.audits.labels(result).inc()

    async def _audit_pods(self) -> None:
        try:
            findings = await self._compare()
        except KubeRefusal as error:
            if error.status != HTTPStatus.GONE:
                raise
            # Where no pod changes, the watch can rest on a version that etcd has compacted.
            await self._cluster.pods.resync()
            findings = await self._compare()
        if findings:
            await self._cluster.pods.resync()
        for drift, pod in findings:
            self._follow_cache(pod)
            self._report(drift, "Pod", pod)

    async def _compare(self) -> list[Finding]:
        pods = self._cluster.pods
        if not pods.version:
            raise KubeError("the watch of pods is listing them again")
        watched, holders = pods.objects.copy(), self._cluster.fleet.holders.copy()
        query = {"resourceVersion": pods.version, "resourceVersionMatch": "Exact"}
        # In time, these lists would swell the TLS buffers of every connection that binds use.
        async with self._kube.separate_pool() as kube:
            listed = await list_all(kube, PODS.path(), ListedPod, query)
        findings = []
        for count, finding in enumerate(compare_pods(listed.items, watched, holders)):
            if finding:
                findings.append(finding)
            if not count % _COMPARED_IN_A_TURN:
                await asyncio.sleep(0)
        return findings

    def _follow_cache(self, about: ObjectMeta) -> None:
        """The cache was just listed afresh, after the pod was made: if it is absent, it is gone."""
        pod = self._cluster.pods.objects.get(about.key)
        if pod is None or pod.metadata.uid != about.uid or pod.finished:
            self._cluster.release(about.uid)
        elif pod.spec.node_name:
            self._cluster.hold(bound_holder(pod))

    def _key_repaired(self, drift: Drift, name: str) -> None:
        if drift is Drift.STRAY_KEY:
            log.warning("removed the stored key %s", name)
            name = "unknown"
        self._report(drift, "Node", ObjectMeta(name=name))

    def _report(self, drift: Drift, kind: str, about: ObjectMeta) -> None:
        log.warning("repaired %s, for %s: %s", drift, about.key, _NOTES[drift])
        self._metrics.repairs.labels(drift).inc()
        self._untold.append((drift, kind, about))
        self._found.set()

    async def _write_events(self) -> None:
        while True:
            await self._found.wait()
            self._found.clear()
            while self._untold:
                drift, kind, about = self._untold.popleft()
                await self._leadership.held()
                writer = EventWriter(self._kube, "gpu-allocator", "Auditing", "v1", kind)
                note = f"Repaired {drift}: {_NOTES[drift]}"
                await writer.write(about, "LedgerRepaired", note, warning=True, at=time.time())
                await self._pace.wait()

"""What gpu-allocator exports on /metrics."""

import time
from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Gauge

from gpuweave.services.gpu_allocator.drift import Drift
from gpuweave.services.gpu_allocator.queue import Queue
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.usage import capacity_of, tallies, usage_of


class Metrics:
    def __init__(self, registry: CollectorRegistry, fleet: Fleet, queue: Queue) -> None:
        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"gpuweave_{name}", text, registry=registry)

        self.binds = Counter(
            "gpuweave_binds", "Decisions carried out, or undone.", ["result"], registry=registry
        )
        self.audits = Counter(
            "gpuweave_ledger_audits", "Audits of the ledger.", ["result"], registry=registry
        )
        self.repairs = Counter(
            "gpuweave_ledger_repairs", "Differences repaired.", ["kind"], registry=registry
        )
        # A series that begins at 1 shows no increase.
        for result in ("done", "failed"):
            self.audits.labels(result)
        for drift in Drift:
            self.repairs.labels(drift)
        gauge("waiting_pods", "Pods in the queue.").set_function(lambda: len(queue))
        gauge("longest_wait_seconds", "Age of the oldest pod in the queue.").set_function(
            lambda: _longest_wait(queue)
        )
        gauge("cards", "Cards in the fleet.").set_function(lambda: capacity_of(fleet).cards)
        gauge("vram_capacity_mib", "Memory of all cards.").set_function(
            lambda: capacity_of(fleet).vram_mib
        )
        gauge("vram_granted_mib", "Card memory that is granted.").set_function(
            lambda: usage_of(tally for *_, tally in tallies(fleet)).vram_mib
        )


def _longest_wait(queue: Queue) -> float:
    oldest = min((head.created for head in queue.heads()), default="")
    return max(0, time.time() - datetime.fromisoformat(oldest).timestamp()) if oldest else 0

"""How a service of holds runs: a warm standby first, and at the desk when its turn comes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import get_args

from prometheus_client import Gauge

from gpuweave.shared.api.hold_messages import HoldKind
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.kv import Bucket
from gpuweave.shared.bus.server import BusServer
from gpuweave.shared.holds.book import Book
from gpuweave.shared.holds.desk import Desk, HoldSettings
from gpuweave.shared.holds.pods import HoldOf, TaggedPods
from gpuweave.shared.leading import connected, leading
from gpuweave.shared.runner import Runtime


@asynccontextmanager
async def at_the_desk(
    runtime: Runtime, settings: HoldSettings, name: str, book: Book, hold_of: HoldOf
) -> AsyncIterator[tuple[Desk, Bus]]:
    """Yields once this replica leads and knows every hold. Its bucket is `gpuweave-<name>`."""
    async with connected(runtime, settings, name) as (watches, bus):
        pods = TaggedPods(watches, runtime.kube, book, hold_of)
        gauge = Gauge("gpuweave_holds", "Holders, by kind.", ["kind"], registry=runtime.metrics)
        for kind in get_args(HoldKind):
            gauge.labels(kind).set_function(partial(_count, book, kind))
        runtime.spawn("pod watch", pods.informer.run())
        await pods.informer.synced.wait()
        async with leading(runtime, watches, settings, name) as term:
            bucket = Bucket(bus, f"gpuweave-{name}", settings.store_replicas)
            server = BusServer(bus, runtime.tracer, runtime.metrics, lease=term.leadership)
            desk = Desk(book, pods, bucket, term.leadership, server, settings.admission_seconds)
            await desk.take_over(runtime)
            yield desk, bus
            await desk.wind_down()


def _count(book: Book, kind: HoldKind) -> int:
    return sum(hold.kind == kind for hold in book.holds.values())

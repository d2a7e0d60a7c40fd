"""Starts port-allocator."""

from prometheus_client import Gauge

from gpuweave.services.port_allocator.choice import CLUSTER, Chooser, port_of
from gpuweave.services.port_allocator.ports import Ports
from gpuweave.services.port_allocator.settings import PortSettings
from gpuweave.shared.api import port_messages as messages
from gpuweave.shared.holds.book import Book
from gpuweave.shared.holds.service import at_the_desk
from gpuweave.shared.runner import Runtime, Service

_NAME = "port-allocator"


async def main(runtime: Runtime, settings: PortSettings) -> None:
    book = Book()
    # Made before leading, so that a standby too knows which ports were just freed.
    chooser = Chooser(book)
    cluster_ports = settings.ports("cluster_ports")
    Gauge(
        "gpuweave_cluster_ports_unheld",
        "Ports of the cluster-wide range that have no holder.",
        registry=runtime.metrics,
    ).set_function(lambda: len(set(cluster_ports).difference(book.numbers(CLUSTER))))
    async with at_the_desk(runtime, settings, _NAME, book, port_of) as (desk, bus):
        ports = Ports(desk, bus, chooser, settings)
        await desk.serve(messages.ALLOCATE, ports.allocate)
        await desk.serve(messages.RELEASE, desk.release)
        await desk.serve(messages.LIST, ports.list)
        await runtime.stopping()


SERVICE = Service(_NAME, PortSettings, main)

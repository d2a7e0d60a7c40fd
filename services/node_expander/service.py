"""Starts node-expander. Only the leader answers and acts."""

from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.expander import Expander
from gpuweave.services.node_expander.metrics import export_claims
from gpuweave.services.node_expander.settings import ExpanderSettings
from gpuweave.shared.api.node_messages import EXPAND, LIST
from gpuweave.shared.bus.server import BusServer
from gpuweave.shared.leading import connected, leading
from gpuweave.shared.runner import Runtime, Service

_NAME = "node-expander"
_DRAIN_SECONDS = 2
# Orders are placed one at a time, in line with the rounds that buy for waiting pods.
_ORDERS_AT_ONCE = 8


async def main(runtime: Runtime, settings: ExpanderSettings) -> None:
    async with connected(runtime, settings, _NAME) as links:
        books = Books(links.watches, settings.namespace)
        for informer in books.informers:
            runtime.spawn("watch", informer.run())
        for informer in books.informers:
            await informer.synced.wait()
        async with leading(runtime, links.watches, settings, _NAME) as term:
            await books.claims.resync()
            export_claims(runtime.metrics, books.claims.objects)
            expander = Expander(runtime, links, books, term.leadership, settings)
            runtime.spawn("rounds", expander.run())
            server = BusServer(links.bus, runtime.tracer, runtime.metrics, lease=term.leadership)
            await server.serve(EXPAND, expander.expand, _ORDERS_AT_ONCE)
            await server.serve(LIST, expander.nodes)
            await runtime.stopping()
            await server.drain(_DRAIN_SECONDS)


SERVICE = Service(_NAME, ExpanderSettings, main)

"""The leader's loop. It sleeps, without a view, while no pool buys and no claim exists."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress

from prometheus_client import Counter

from gpuweave.services.node_expander import orders
from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.buyer import Buyer
from gpuweave.services.node_expander.claims import ClaimWriter
from gpuweave.services.node_expander.compaction import Compactor
from gpuweave.services.node_expander.door import Door
from gpuweave.services.node_expander.drain import Drainer
from gpuweave.services.node_expander.lifecycle import Lifecycle
from gpuweave.services.node_expander.notices import Notices
from gpuweave.services.node_expander.provider import Karpenter
from gpuweave.services.node_expander.settings import ExpanderSettings
from gpuweave.services.node_expander.view import View
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.api.node_messages import ExpandReply, ExpandRequest, NodesReply, NodesRequest
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.client import KubeError
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.leading import Links
from gpuweave.shared.runner import Runtime

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
_PAUSE_SECONDS = 0.05


class Expander:
    def __init__(
        self,
        runtime: Runtime,
        links: Links,
        books: Books,
        leadership: Leadership,
        settings: ExpanderSettings,
    ) -> None:
        self._kube = runtime.kube
        self._links = links
        self._books = books
        self._leadership = leadership
        self._tracer = runtime.tracer
        self._settings = settings
        self._writer = ClaimWriter(runtime.kube, leadership)
        self._rounds = Counter(
            "gpuweave_expander_rounds", "Looks at the fleet.", registry=runtime.metrics
        )
        self._view: View | None = None
        self._is_awake = asyncio.Event()
        self._deciding = asyncio.Lock()

    async def run(self) -> None:
        books = self._books
        while True:
            while not books.has_work:
                books.changed.clear()
                await books.changed.wait()
            view = View(*self._links, books, self._settings.namespace)
            notices = Notices(self._kube)
            async with asyncio.TaskGroup() as group:
                loops = [group.create_task(informer.run()) for informer in view.informers]
                loops.append(group.create_task(notices.run()))
                for informer in view.informers:
                    await informer.synced.wait()
                self._view = view
                self._is_awake.set()
                await self._work(view, notices)
                self._is_awake.clear()
                self._view = None
                for loop in loops:
                    loop.cancel()

    async def nodes(self, request: NodesRequest) -> NodesReply:
        return orders.list_nodes(self._books, request)

    async def expand(self, request: ExpandRequest) -> ExpandReply:
        orders.check_order(self._books, request)
        await self._is_awake.wait()
        async with self._deciding:
            if self._view is None:
                raise BusError(ErrorCode.NOT_FOUND, "no pool buys nodes any more")
            try:
                return await orders.expand(self._books, self._view, self._writer, request)
            except KubeError as error:
                message = f"{error}; the order may be partly placed, and is safe to repeat"
                raise BusError(ErrorCode.TIMEOUT, message) from error

    async def _work(self, view: View, notices: Notices) -> None:
        kube, books, writer, bus = self._kube, self._books, self._writer, self._links.bus
        leadership, tracer, settings = self._leadership, self._tracer, self._settings
        door = Door(kube, bus, leadership)
        lifecycle = Lifecycle(books, view, writer, Karpenter(kube, leadership), door, tracer)
        buyer = Buyer(books, view, writer, notices, bus, tracer, settings.batch_seconds)
        drainer = Drainer(kube, leadership, books, view, writer, door)
        compactor = Compactor(books, view, writer, door, drainer)
        while books.has_work:
            books.changed.clear()
            for claim in list(books.claims.objects.values()):
                await _attempt(f"advance {claim.metadata.name}", lifecycle.step(claim))
            async with self._deciding:
                if await _attempt("read the allocator's claims", view.read_bus_claims()):
                    await _attempt("buy", buyer.step())
                    for claim in await compactor.begin_round():
                        await _attempt(f"compact {claim.metadata.name}", compactor.step(claim))
            self._rounds.inc()
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_ROUND_SECONDS, settings.batch_seconds)):
                    await books.changed.wait()


async def _attempt(what: str, step: Awaitable[None]) -> bool:
    """What fails is decided again in the next round."""
    try:
        await step
    except (KubeError, BusError) as error:
        log.warning("cannot %s: %s", what, error)
        return False
    except Exception:
        log.exception("cannot %s", what)
        return False
    return True

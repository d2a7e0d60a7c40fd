"""Keeps on the board what only the services know, and which of them do not answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from gpuweave.dashboard.board import Board
from gpuweave.dashboard.rows import Note
from gpuweave.shared.api import node_messages, quota_messages
from gpuweave.shared.api.cost import COST, CostRequest
from gpuweave.shared.api.gpu_messages import Grant
from gpuweave.shared.bus.claims import KnownClaims
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.holder import Claim, claim_holder, claim_id
from gpuweave.shared.tasks import end_tasks

ConnectBus = Callable[[], Awaitable[AbstractAsyncContextManager[Bus]]]
_Question = Callable[[Bus], Awaitable[Note | None]]

_TIMEOUT = 3
# A long list of claims is asked for less often, to spare the allocator.
_REST_PER_ANSWER, _LONGEST_REST = 50, 60

_WITHOUT = {
    "gpu-allocator": Note("cards", "No pod is placed, and claims may be missing or out of date"),
    "quota": Note("quotas", "Use may be out of date"),
    "node-expander": Note("bought", "No node is bought or removed"),
    "controller": Note("cost", "Cost is missing or out of date"),
}


class FromBus:
    def __init__(self, cluster: Cluster, board: Board, namespace: str | None) -> None:
        self._cluster = cluster
        self._board = board
        self._namespace = namespace
        self._claims = KnownClaims(self._claim_changed)
        self._questions: dict[str, _Question] = {
            "gpu-allocator": self._claims.list,
            "quota": self._ask_quota,
            "node-expander": self._ask_expander,
            "controller": self._ask_cost,
        }

    async def run(self, connect: ConnectBus, poll_seconds: float) -> None:
        """Connects anew after a loss, since the way to the bus may have changed too."""
        while True:
            try:
                async with await connect() as bus, self._claims.listening(bus):
                    self._board.set("notes", "bus", None)
                    await self._ask_while_connected(bus, poll_seconds)
                cause = "the connection is lost"
            except GpuweaveError as error:
                cause = str(error)
            text = f"Without the bus, claims and cost are missing or out of date: {cause}."
            self._board.set("notes", "bus", Note("page", text))
            for service in self._questions:
                self._board.set("notes", service, None)
            await asyncio.sleep(poll_seconds)

    async def _ask_while_connected(self, bus: Bus, poll_seconds: float) -> None:
        async with asyncio.TaskGroup() as tasks:
            asking = [
                tasks.create_task(self._keep_asking(bus, service, poll_seconds))
                for service in self._questions
            ]
            while bus.nats.is_connected:  # noqa: ASYNC110
                await asyncio.sleep(poll_seconds / 10)
            await end_tasks(asking)

    async def _keep_asking(self, bus: Bus, service: str, poll_seconds: float) -> None:
        while True:
            started = time.monotonic()
            try:
                note = await self._questions[service](bus)
                rest = min((time.monotonic() - started) * _REST_PER_ANSWER, _LONGEST_REST)
            except BusError as error:
                without, rest = _WITHOUT[service], 0
                note = Note(without.where, f"{without.text}. Asking {service} failed: {error}.")
            self._board.set("notes", service, note)
            await asyncio.sleep(max(poll_seconds, rest))

    async def _ask_quota(self, bus: Bus) -> None:
        """Use is read from each quota's status. This shows whether anyone still writes that."""
        request = quota_messages.QuotaRequest(self._namespace or "default")
        await bus.call(quota_messages.GET, request, _TIMEOUT)

    async def _ask_expander(self, bus: Bus) -> Note | None:
        reply = await bus.call(node_messages.LIST, node_messages.NodesRequest(limit=1), _TIMEOUT)
        return Note("bought", "node-expander is paused.") if reply.paused else None

    async def _ask_cost(self, bus: Bus) -> None:
        request = CostRequest(namespace=self._namespace, limit=500)
        pages = [page async for page in bus.pages(COST, request, _TIMEOUT)]
        self._board.replace("cost", {row.name: row for page in pages for row in page.items})
        self._board.set("about", "costSince", pages[-1].since)

    def _claim_changed(self, old: Grant | None, new: Grant | None) -> None:
        if new:
            # Its lease is the allocator's business, and is not shown.
            self._cluster.hold(
                claim_holder(new.namespace, new.name, new.node, new.gpus, Claim(0, ""))
            )
        elif old:
            self._cluster.release(claim_id(old.namespace, old.name))

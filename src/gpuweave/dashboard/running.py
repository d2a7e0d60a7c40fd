"""Puts the dashboard together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gpuweave.dashboard.board import Board
from gpuweave.dashboard.from_bus import ConnectBus, FromBus
from gpuweave.dashboard.from_cluster import FromCluster
from gpuweave.dashboard.server import serving
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.tasks import end_tasks


@asynccontextmanager
async def running_dashboard(
    kube: Kube,
    cluster: Cluster,
    connect_bus: ConnectBus,
    *,
    context: str = "",
    namespace: str | None = None,
    port: int = 0,
    poll_seconds: float = 3,
) -> AsyncIterator[str]:
    """Gives the page's address. `poll_seconds` is for what no watch or event tells."""
    board = Board()
    board.set("about", "context", context)
    board.set("about", "namespace", namespace)
    from_cluster = FromCluster(kube, cluster, board, namespace)
    from_bus = FromBus(cluster, board, namespace)
    async with serving(board, port) as url, asyncio.TaskGroup() as tasks:
        running = [
            tasks.create_task(from_cluster.run(poll_seconds)),
            tasks.create_task(from_bus.run(connect_bus, poll_seconds)),
        ]
        try:
            yield url
        finally:
            await end_tasks(running)

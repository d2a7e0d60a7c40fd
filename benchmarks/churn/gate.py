"""Pauses every loop of the churn between two of its steps."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.client import KubeError

_AFTER_A_FAILURE_SECONDS = 0.25


class Gate:
    """Closed at first."""

    def __init__(self) -> None:
        self._open = asyncio.Event()
        self._inside = 0

    @property
    def is_open(self) -> bool:
        return self._open.is_set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """On leaving, waits for the steps under way."""
        self._open.set()
        try:
            yield
        finally:
            self._open.clear()
        while self._inside:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def repeat(self, step: Callable[[], Awaitable[None]], pause: float = 0) -> None:
        """A step that fails is dropped, as a user's would be."""
        while True:
            await self._open.wait()
            self._inside += 1
            try:
                await step()
            except (KubeError, BusError):
                await asyncio.sleep(_AFTER_A_FAILURE_SECONDS)
            finally:
                self._inside -= 1
            await asyncio.sleep(pause)

"""The rate of writes that are not binds."""

import asyncio
from collections.abc import Callable

_SLOWDOWN_WHEN_BUSY = 20


class Pace:
    """Binds come first: written inline, Events alone cost 40% of the bind rate."""

    def __init__(self, per_second: float, is_busy: Callable[[], bool]) -> None:
        self._interval = 1 / per_second
        self._is_busy = is_busy

    async def wait(self, at_least: float = 0) -> None:
        interval = self._interval * (_SLOWDOWN_WHEN_BUSY if self._is_busy() else 1)
        await asyncio.sleep(max(interval, at_least))

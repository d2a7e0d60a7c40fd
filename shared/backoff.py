"""Pauses between retries."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


class Backoff:
    """Doubles from `first` to `longest` seconds, with jitter so that replicas drift apart."""

    def __init__(self, first: float = 0.05, longest: float = 2.0) -> None:
        self._first = self._next = first
        self._longest = longest

    async def wait(self, at_least: float = 0) -> None:
        await asyncio.sleep(max(at_least, self._next * random.uniform(0.5, 1)))
        self._next = min(self._next * 2, self._longest)

    def reset(self) -> None:
        self._next = self._first


async def persist(attempt: Callable[[], Awaitable[T]], through: type[Exception]) -> T:
    """Repeats `attempt` for as long as it raises `through`."""
    backoff = Backoff(longest=1.0)
    while True:
        try:
            return await attempt()
        except through as error:
            log.warning("retrying: %s", error)
            await backoff.wait()

"""Reads that many callers want at once."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


@dataclass
class _Reads(Generic[T]):
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    callers: int = 0
    begun: int = 0
    latest: tuple[int, T] | None = None


class Fresh(Generic[K, T]):
    """A caller gets a read that began after its call. Those that wait meanwhile share the next."""

    def __init__(self, read: Callable[[K], Awaitable[T]]) -> None:
        self._read = read
        self._reads: dict[K, _Reads[T]] = {}

    async def get(self, key: K) -> T:
        reads = self._reads.setdefault(key, _Reads())
        too_early = reads.begun
        reads.callers += 1
        try:
            async with reads.turn:
                if reads.latest is None or reads.latest[0] <= too_early:
                    reads.begun += 1
                    reads.latest = reads.begun, await self._read(key)
                return reads.latest[1]
        finally:
            reads.callers -= 1
            if not reads.callers:
                del self._reads[key]

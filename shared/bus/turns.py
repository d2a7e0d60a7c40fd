"""Shares a service's time between its callers, and between them and its own work.

Handlers decide on the event loop, and a thousand costly ones in a row would outlast the Lease.
So requests start in short turns, and the caller that has had least time goes first.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gpuweave.shared.tasks import end_tasks

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 2.0
MOST_BYTES_A_CALLER = 16 << 20
_TURN_SECONDS = 0.004
_STARTS_A_TURN = 64
_LONG_TURN_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 0.25

Rest = Callable[[float], Awaitable[None]]
"""Awaited before each turn. After a full turn it is given that turn's seconds, or else 0."""


@dataclass(eq=False)
class _Lane(Generic[T]):
    waiting: deque[tuple[float, int, T]] = field(default_factory=deque)
    """Each with when it came, and its size."""
    count: int = 0
    """Like `size`: of those that wait or run."""
    size: int = 0
    seconds: float = 0


async def _no_rest(_: float) -> None:
    pass


class Turns(Generic[T]):
    def __init__(self, run: Callable[[T, float], Awaitable[None]], rest: Rest | None) -> None:
        """`run` is also given the seconds that the request has waited."""
        self.is_finished = False
        """From then on, offer nothing."""
        self._run = run
        self._rest = rest or _no_rest
        self._lanes: dict[Hashable, _Lane[T]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_dealing = False
        self._level = 0.0
        """The seconds of the lane that was last served. A lane saves none up while it is idle."""
        self._turn_seconds = 0.0
        self._on_the_clock: tuple[_Lane[T], float] | None = None

    def offer(self, caller: Hashable, request: T, size: int, most: int) -> bool:
        """False if the caller has `most` requests under way, or too many bytes."""
        lane = self._lanes.get(caller) or self._lanes.setdefault(caller, _Lane())
        if lane.count >= most or lane.size + size > MOST_BYTES_A_CALLER:
            return False
        lane.count += 1
        lane.size += size
        lane.seconds = max(lane.seconds, self._level)
        lane.waiting.append((time.monotonic(), size, request))
        if not self._is_dealing:
            self._is_dealing = True
            self._spawn(self._deal())
        return True

    async def finish(self, seconds: float) -> list[T]:
        """Cancels what is not done in `seconds`, and returns what was never begun."""
        deadline = time.monotonic() + seconds
        while self._tasks and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=left)
        self.is_finished = True
        left_over = [request for lane in self._lanes.values() for *_, request in lane.waiting]
        for lane in self._lanes.values():
            lane.waiting.clear()
        # A task that is cancelled before its first step could not answer.
        await asyncio.sleep(0)
        await end_tasks(self._tasks)
        return left_over

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _deal(self) -> None:
        last_turn = 0.0
        try:
            while any(lane.waiting for lane in self._lanes.values()):
                if last_turn > _LONG_TURN_SECONDS:
                    # Renewing the Lease takes several rounds of the loop, so they must be short.
                    await asyncio.sleep(min(last_turn, _LONGEST_PAUSE_SECONDS))
                await self._rest(last_turn)
                late_before = time.monotonic() - LONGEST_WAIT_SECONDS
                for caller, lane in self._lanes.items():
                    # These will only be refused, which takes no time.
                    while lane.waiting and lane.waiting[0][0] < late_before:
                        self._spawn(self._serve(caller, *lane.waiting.popleft()))
                self._turn_seconds = 0
                waiting = sum(len(lane.waiting) for lane in self._lanes.values())
                # These start one after the other, and we go on after the last. So the time from
                # each to the next is what a request costs, up to its first wait.
                for _ in range(min(waiting, _STARTS_A_TURN)):
                    self._spawn(self._serve_next())
                await asyncio.sleep(0)
                self._stop_the_clock()
                last_turn = self._turn_seconds if self._turn_seconds > _TURN_SECONDS else 0
        finally:
            self._is_dealing = False

    def _stop_the_clock(self) -> None:
        if self._on_the_clock:
            (lane, since), self._on_the_clock = self._on_the_clock, None
            seconds = time.monotonic() - since
            lane.seconds += seconds
            self._turn_seconds += seconds

    async def _serve_next(self) -> None:
        self._stop_the_clock()
        if self._turn_seconds > _TURN_SECONDS:
            return
        if not (waiting := [item for item in self._lanes.items() if item[1].waiting]):
            return
        caller, lane = min(waiting, key=lambda item: item[1].seconds)
        self._level, self._on_the_clock = lane.seconds, (lane, time.monotonic())
        await self._serve(caller, *lane.waiting.popleft())

    async def _serve(self, caller: Hashable, came: float, size: int, request: T) -> None:
        try:
            await self._run(request, time.monotonic() - came)
        finally:
            lane = self._lanes[caller]
            lane.count -= 1
            lane.size -= size
            if not lane.count:
                del self._lanes[caller]

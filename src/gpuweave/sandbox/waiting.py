"""Waiting for a part of the sandbox to work."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import KubeError

_PATIENCE_SECONDS = 120


class NotYet(Exception):
    """Raised by a check, with what it saw."""


async def wait_until(failure: str, check: Callable[[], Awaitable[None]]) -> None:
    """Repeats `check` until it raises neither NotYet nor a KubeError."""
    seen, pause = "no answer", 0.05
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                try:
                    return await check()
                except (NotYet, KubeError) as error:
                    seen = str(error)
                await asyncio.sleep(pause)
                # On a busy machine, asking often takes the CPU from what we wait for.
                pause = min(pause * 1.1, 0.5)
    except TimeoutError:
        raise GpuweaveError(f"{failure} after {_PATIENCE_SECONDS} s: {seen}") from None


async def together(*steps: Coroutine[Any, Any, object]) -> None:
    """The first failure cancels the other steps, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for step in steps:
                tasks.create_task(step)
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__

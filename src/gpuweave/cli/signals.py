"""Ctrl-C and SIGTERM as a cancellation, so that what was started gets ended."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


async def until_signal(work: Coroutine[Any, Any, None]) -> int:
    """Cancels `work` on the first signal, and returns that signal's number, else 0."""
    task = asyncio.create_task(work)
    received = 0

    def on_signal(number: int) -> None:
        nonlocal received
        if not received:
            received = number
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    with suppress(asyncio.CancelledError):
        await task
    return received

import asyncio

import pytest
from opentelemetry.trace import NoOpTracer

from gpuweave.shared.runner import Runtime


async def supervise(main):
    async with asyncio.TaskGroup() as tasks:
        runtime = Runtime(None, NoOpTracer(), tasks)
        await runtime.supervise(main(runtime))


async def test_a_loop_that_ends_fails_the_service():
    async def main(runtime):
        runtime.spawn("short", asyncio.sleep(0))
        await runtime.stopping()

    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="the short loop ended")):
        await supervise(main)


async def test_loops_end_with_main_even_if_they_swallow_a_cancellation():
    cancellations = []

    async def stubborn():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancellations.append("swallowed")
        await asyncio.Event().wait()

    async def main(runtime):
        runtime.spawn("stubborn", stubborn())
        await asyncio.sleep(0)

    await supervise(main)

    assert cancellations == ["swallowed"]

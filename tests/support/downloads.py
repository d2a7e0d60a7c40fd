"""Fetches every program that the tests run, so that no test's time limit covers a download."""

import asyncio
import sys

from benchmarks.browser import chromium
from gpuweave.cli.output import say
from gpuweave.sandbox.waiting import together
from gpuweave.shared.errors import GpuweaveError
from scripts.tilt.launch import path_with_tilt
from tests.monitoring.tools import JAEGER, PROMETHEUS, fetch_tool


async def fetch_all():
    await path_with_tilt(say)
    await together(chromium(), fetch_tool(PROMETHEUS, say), fetch_tool(JAEGER, say))


if __name__ == "__main__":
    try:
        asyncio.run(fetch_all())
    except GpuweaveError as error:
        sys.exit(str(error))

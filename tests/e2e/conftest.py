import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.proxy import proxy_for
from tests.support.cloud import QUICK, cloud_of, restart_expander
from tests.support.world import world_on


@pytest.fixture
async def world(sandbox):
    async with world_on(sandbox) as world:
        yield world


@pytest.fixture
async def proxy(world, tmp_path):
    """The allocator's calls to the API server go through it."""
    async with proxy_for(world.sandbox.service_kubeconfig("gpu-allocator"), tmp_path) as proxy:
        await world.restart("gpu-allocator", environ={"KUBECONFIG": str(proxy.kubeconfig)})
        yield proxy
        proxy.rules.clear()
        await world.restart("gpu-allocator")


@pytest.fixture(scope="module")
def quick_expander(sandbox):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, restart_expander(sandbox, QUICK)).result()
        yield
        thread.submit(asyncio.run, restart_expander(sandbox)).result()


@pytest.fixture
async def cloud(quick_expander, world):
    async with cloud_of(world) as cloud:
        yield cloud

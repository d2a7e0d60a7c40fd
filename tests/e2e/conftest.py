import pytest

from tests.support.proxy import proxy_for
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

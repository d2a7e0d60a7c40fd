import pytest

from gpuweave.shared.bus.client import Bus


@pytest.fixture
async def bus(control_plane):
    async with await Bus.connect(control_plane.nats_url, "test") as bus:
        yield bus

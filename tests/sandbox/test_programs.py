import asyncio

import pytest

from gpuweave.sandbox.programs import fill_once
from gpuweave.shared.errors import GpuweaveError


async def test_simultaneous_fetches_fill_once(tmp_path):
    fills = []

    async def fill(folder):
        fills.append(folder)
        await asyncio.sleep(0.05)
        (folder / "program").touch()

    async def fetch():
        await fill_once(tmp_path / "cache", "it", fill, print)
        return (tmp_path / "cache/program").exists()

    assert await asyncio.gather(fetch(), fetch()) == [True, True]
    assert len(fills) == 1


async def test_an_interrupted_fetch_leaves_nothing_in_use(tmp_path):
    async def interrupted(folder):
        (folder / "half").touch()
        raise OSError("No space left on device")

    async def whole(folder):
        (folder / "program").touch()

    with pytest.raises(GpuweaveError, match="cannot fetch it: No space left"):
        await fill_once(tmp_path / "cache", "it", interrupted, print)
    await fill_once(tmp_path / "cache", "it", whole, print)
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["program"]

import asyncio

import pytest

from gpuweave.shared.holds.fresh import Fresh


@pytest.mark.parametrize("first_fails", [False, True])
async def test_callers_who_come_during_a_read_share_the_next_one(first_fails):
    reads, finish = [], asyncio.Event()

    async def read(key):
        reads.append(key)
        number = len(reads)
        await finish.wait()
        if first_fails and number == 1:
            raise OSError
        return number

    fresh = Fresh(read)
    first, *later = (asyncio.create_task(fresh.get("key")) for _ in range(50))
    await asyncio.sleep(0)
    finish.set()

    assert await asyncio.gather(*later) == [2] * 49
    assert (first.exception() is not None) == first_fails
    assert await fresh.get("key") == 3

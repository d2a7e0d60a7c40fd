import asyncio
import secrets

import pytest

from gpuweave.shared.kube.lease import Deposed, Leadership


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def candidate(kube):
    """Makes candidates for one Lease, each with a clock of its own."""
    name = f"lease-{secrets.token_hex(4)}"

    def make():
        clock = Clock()
        return Leadership(kube, "default", name, seconds=1, clock=clock), clock

    return make


async def stays_pending(task):
    await asyncio.wait([task], timeout=0.2)
    return not task.done()


@pytest.mark.parametrize("clean", [True, False])
async def test_a_release_hands_over_at_once_and_says_whether_it_was_clean(candidate, clean):
    (first, _), (second, _) = candidate(), candidate()
    assert await first.acquire() is False

    await first.release(clean=clean)

    assert await second.acquire() is clean
    assert second.term == first.term + 1


async def test_a_standby_waits_out_the_lease_and_the_old_leader_is_deposed(candidate):
    (first, _), (second, clock) = candidate(), candidate()
    await first.acquire()
    taking = asyncio.create_task(second.acquire())
    assert await stays_pending(taking)
    clock.now = 0.9
    await first.renew()
    assert await stays_pending(taking)
    clock.now = 1.8
    assert await stays_pending(taking)

    clock.now = 1.9

    assert await taking is False
    with pytest.raises(Deposed):
        await first.renew()


async def test_a_leader_stops_trusting_its_lease_before_a_standby_may_take_it(candidate):
    leader, clock = candidate()
    await leader.acquire()

    clock.now = 0.9
    held = asyncio.create_task(leader.held())

    assert await stays_pending(held)
    await leader.renew()
    await held

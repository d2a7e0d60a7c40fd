from types import SimpleNamespace

import pytest

from gpuweave.shared.bus import turns
from gpuweave.shared.bus.turns import LONGEST_WAIT_SECONDS, MOST_BYTES_A_CALLER, Turns


@pytest.fixture
def desk(monkeypatch):
    """Each request is a name and the seconds that it takes, on a clock of our own."""
    desk = SimpleNamespace(now=0.0, served=[], late=[], rests=[])
    monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: desk.now))
    monkeypatch.setattr(turns, "_LONGEST_PAUSE_SECONDS", 0)

    async def run(request, waited):
        name, seconds = request
        if waited > LONGEST_WAIT_SECONDS:
            desk.late.append(name)
        else:
            desk.served.append(name)
            desk.now += seconds

    async def rest(seconds):
        desk.rests.append(seconds)

    desk.turns = Turns(run, rest)
    return desk


async def test_a_caller_with_costly_requests_waits_behind_one_with_cheap_ones(desk):
    for name, seconds in [("costly", 0.125)] * 3 + [("cheap", 0.001)] * 50:
        desk.turns.offer(name, (name, seconds), 1, 100)

    await desk.turns.finish(100)

    assert desk.served == ["costly", *["cheap"] * 50, "costly", "costly"]


async def test_the_loop_is_given_up_after_each_costly_request_and_none_waits_long(desk):
    for _ in range(1000):
        desk.turns.offer("flood", ("flood", 0.5), 1, 1000)

    await desk.turns.finish(100)

    assert (len(desk.served), len(desk.late)) == (5, 995)
    assert desk.rests == [0, *[0.5] * 5]


@pytest.mark.parametrize(("size", "most"), [(1, 2), (MOST_BYTES_A_CALLER // 2, 100)])
async def test_a_full_lane_refuses_only_its_own_caller_and_only_for_now(desk, size, most):
    def offer(caller):
        return desk.turns.offer(caller, (caller, 0), size, most)

    assert [offer(caller) for caller in "aaab"] == [True, True, False, True]
    await desk.turns.finish(100)
    assert offer("a")
    await desk.turns.finish(100)

from types import SimpleNamespace

import pytest

from gpuweave.services.webhook import holds
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.bus.errors import BusError
from tests.support.builders import stored_pod


async def test_a_late_retry_gets_only_the_time_that_is_left(monkeypatch):
    now, timeouts = 0.0, []
    monkeypatch.setattr(holds, "time", SimpleNamespace(monotonic=lambda: now))

    async def call(endpoint, request, seconds):
        nonlocal now
        timeouts.append(seconds)
        now += 4.5
        raise BusError(ErrorCode.UNAVAILABLE, "between leaders")

    taker = holds._Taker(SimpleNamespace(call=call), stored_pod(), "default", dry_run=False)
    with pytest.raises(BusError):
        await taker.port(frozenset())

    assert timeouts == [8, 3.5]

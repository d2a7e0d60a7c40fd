import asyncio
from types import SimpleNamespace

from gpuweave.services.gpu_allocator import events
from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.shared.api.meta import ObjectMeta


async def test_an_event_that_has_waited_two_minutes_is_dropped(monkeypatch):
    written = asyncio.Queue()

    async def create(path, event):
        written.put_nowait(event["regarding"]["name"])

    leadership = SimpleNamespace(held=lambda: asyncio.sleep(0))
    queue = events.PodEvents(SimpleNamespace(create=create), leadership, Pace(1000, lambda: False))
    monkeypatch.setattr(events, "time", SimpleNamespace(time=iter([1000, 1002, 1121]).__next__))
    for name in "abc":
        queue.add(events.PodEvent(ObjectMeta(name, "default", name), False, "Scheduled", ""))

    writing = asyncio.create_task(queue.run())
    assert [await written.get(), await written.get()] == ["b", "c"]
    writing.cancel()

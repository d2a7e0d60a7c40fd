"""Starts pod-counter."""

from gpuweave.services.pod_counter.counter import Counter
from gpuweave.services.pod_counter.mirror import Mirror
from gpuweave.services.pod_counter.slots import slot_of
from gpuweave.shared.api import counter_messages as messages
from gpuweave.shared.bus.kv import Bucket
from gpuweave.shared.holds.book import Book
from gpuweave.shared.holds.desk import HoldSettings
from gpuweave.shared.holds.service import at_the_desk
from gpuweave.shared.runner import Runtime, Service

_NAME = "pod-counter"


async def main(runtime: Runtime, settings: HoldSettings) -> None:
    book = Book()
    async with at_the_desk(runtime, settings, _NAME, book, slot_of) as (desk, bus):
        owners = Bucket(bus, f"gpuweave-{_NAME}-owners", settings.store_replicas)
        runtime.spawn("mirror", Mirror(runtime, book, owners, desk.leadership).run())
        counter = Counter(desk)
        await desk.serve(messages.INCREASE, counter.increase)
        await desk.serve(messages.DECREASE, desk.release)
        await desk.serve(messages.GET, counter.get)
        await runtime.stopping()


SERVICE = Service(_NAME, HoldSettings, main)

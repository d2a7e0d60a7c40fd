"""Which workers to start and to stop. Pure."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpuweave.services.controller.workloads.pods import Member
from gpuweave.shared.api.workload import Setback

_LONGEST_PAUSE_SECONDS = 120
_FORGIVEN_AFTER_SECONDS = 600


class Step(NamedTuple):
    start: int
    stop: list[Member]


def next_step(
    workers: Collection[Member],
    replicas: int,
    revision: str,
    peak_ready: int,
    clients: Mapping[str, int],
) -> Step:
    """A ready worker of an old revision stops once a new one stands in for it.

    Where new ones find no room, a few old ones stop first, but never the last. They are counted
    from `peak_ready`, so a template that fits nowhere costs only those few.
    """
    live = sorted(
        (worker for worker in workers if worker.live),
        key=lambda w: (w.ready, w.obstacle is None, clients.get(w.metadata.key, 0)),
    )
    new = [worker for worker in live if worker.revision == revision]
    old = [worker for worker in live if worker.revision != revision]
    surplus = max(0, len(new) - replicas)
    stop, new = new[:surplus], new[surplus:]

    batch = math.ceil(replicas / 4)
    keep_ready = replicas
    if any(worker.obstacle is not None for worker in new):
        keep_ready = max(1, min(replicas, peak_ready) - batch)
    ready = sum(worker.ready for worker in new + old)
    going = sum(not worker.ready for worker in old) + max(0, ready - keep_ready)
    stop, old = stop + old[:going], old[going:]
    return Step(max(0, replicas - len(new) - max(0, len(old) - batch)), stop)


def peak_ready(workers: Collection[Member], revision: str, before: int) -> int:
    rolls_out = any(worker.live and worker.revision != revision for worker in workers)
    return max(sum(worker.ready for worker in workers), before if rolls_out else 0)


def set_back(last: Setback | None, revision: str, now: float, reason: str, message: str) -> Setback:
    """The pause doubles with each setback in a row."""
    count = last.count + 1 if last and now < last.retry_at + _FORGIVEN_AFTER_SECONDS else 1
    pause = min(2 ** min(count - 1, 16), _LONGEST_PAUSE_SECONDS)
    return Setback(revision, count, round(now + pause, 3), reason, message)

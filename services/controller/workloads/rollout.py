"""Which workers to start and to stop. Pure."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from gpuweave.services.controller.workloads.pods import Member
from gpuweave.shared.api.gang import gang_of, stated_size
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

    together = _must_start_together(new, old, replicas)
    batch = max(math.ceil(replicas / 4), together)
    keep_ready = replicas
    stuck = [worker for worker in new if worker.obstacle is not None]
    # Fewer than a gang's size may be waiting only for the rest.
    if len(stuck) >= together or not all(worker.waits_for_gang for worker in stuck):
        keep_ready = max(1, min(replicas, peak_ready) - batch)
    ready = sum(worker.ready for worker in new + old)
    going = sum(not worker.ready for worker in old) + max(0, ready - keep_ready)
    stop, old = stop + old[:going], old[going:]
    # One that is stopping still holds its card. Its successor would find no room, and cost a
    # ready worker for nothing.
    stopping = going + sum(
        not (worker.live or worker.finished) and worker.revision != revision for worker in workers
    )
    in_the_way = len(old) + stopping if old else 0
    return Step(max(0, replicas - len(new) - max(0, in_the_way - batch)), stop)


def _must_start_together(new: Sequence[Member], old: Collection[Member], replicas: int) -> int:
    """Workers join the gang of the old ones singly. A PodGroup is taken to hold them all."""
    gang = gang_of(new[0].metadata) if new else None
    if gang is None or any(gang_of(worker.metadata) == gang for worker in old):
        return 1
    try:
        return stated_size(new[0].metadata) or replicas
    except ValueError:
        return 1


def peak_ready(workers: Collection[Member], revision: str, before: int) -> int:
    rolls_out = any(worker.live and worker.revision != revision for worker in workers)
    return max(sum(worker.ready for worker in workers), before if rolls_out else 0)


def set_back(last: Setback | None, revision: str, now: float, reason: str, message: str) -> Setback:
    """The pause doubles with each setback in a row."""
    count = last.count + 1 if last and now < last.retry_at + _FORGIVEN_AFTER_SECONDS else 1
    pause = min(2 ** min(count - 1, 16), _LONGEST_PAUSE_SECONDS)
    return Setback(revision, count, round(now + pause, 3), reason, message)

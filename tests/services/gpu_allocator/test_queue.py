import random

import pytest

from gpuweave.services.gpu_allocator.queue import Queue
from gpuweave.shared.placement.blockers import Blocker
from gpuweave.shared.placement.demand import Demand
from tests.support.builders import stored_pod

DEMANDS = [Demand((("cpu", size),)) for size in range(1, 5)]


@pytest.mark.parametrize("seed", range(10))
def test_the_first_pod_is_the_best_of_those_not_parked(seed):
    draw = random.Random(seed)
    queue, waiting, parked = Queue(), {}, set()

    for step in range(600):
        action = draw.random()
        if action < 0.5:
            name, priority, demand = f"p{step}", draw.randint(0, 2), draw.choice(DEMANDS)
            queue.put(stored_pod(name, priority=priority), demand, demand)
            waiting[name] = (-priority, step, demand)
        elif action < 0.8 and waiting:
            name = draw.choice(list(waiting))
            queue.remove(name)
            del waiting[name]
            parked &= {demand for *_, demand in waiting.values()}
        elif action < 0.9 and (first := queue.first()):
            queue.park(first.group, draw.choice(list(Blocker)))
            parked.add(first.demand)
        else:
            woken = draw.choice(DEMANDS)
            queue.wake(woken)
            parked.discard(woken)

        active = [name for name, entry in waiting.items() if entry[2] not in parked]
        first = queue.first()
        assert (first and first.uid) == min(active, key=lambda n: waiting[n][:2], default=None)

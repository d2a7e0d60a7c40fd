"""Which faults a seed brings, and in what order."""

import random
from collections.abc import Callable, Coroutine
from typing import Any

from benchmarks.faults import of_calls, of_processes, of_store, of_takeover
from benchmarks.faults.rig import Rig

Fault = Callable[[Rig, random.Random], Coroutine[Any, Any, None]]

# Those that stop all binding for seconds are the rarer.
WEIGHTS: dict[Fault, int] = {
    of_processes.kill_any_process: 14,
    of_processes.kill_leader: 5,
    of_processes.stop_leader: 4,
    of_processes.freeze_leader: 4,
    of_processes.restart_api_server: 2,
    of_store.restart_nats: 2,
    of_store.freeze_nats_server: 2,
    of_store.wipe_nats_server: 2,
    of_store.wipe_store: 2,
    of_store.roll_store_back: 2,
    of_calls.lose_replies: 11,
    of_calls.deliver_late: 9,
    of_calls.throttle: 8,
    of_calls.slow_replies: 8,
    of_calls.cut_watches: 7,
    of_calls.expire_watches: 8,
    of_calls.stall_watches: 6,
    of_takeover.kill_leader_before_bind: 2,
    of_takeover.wipe_store_with_leader_frozen_before_bind: 2,
}
BY_NAME = {fault.__name__: fault for fault in WEIGHTS}
_PAIRED = 0.6


def plan(seed: int, count: int, only: list[str]) -> list[list[Fault]]:
    """Rounds of one fault or two. The kinds come by their weights, or those in `only` by turns."""
    dice = random.Random(f"{seed} plan")
    deck = [BY_NAME[name] for name in only]
    counts = list(WEIGHTS.values())
    faults: list[Fault] = []
    while len(faults) < count:
        faults += deck or dice.sample(list(WEIGHTS), sum(counts), counts=counts)
    del faults[count:]
    rounds = []
    while faults:
        size = 1 + (dice.random() < _PAIRED)
        rounds.append(faults[:size])
        del faults[:size]
    return rounds

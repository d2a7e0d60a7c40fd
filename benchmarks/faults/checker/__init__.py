"""Judges a run by the API server's own order of events. It shares no code with the product.

`history` records and reads etcd's revisions, `objects` and `asks` read what they hold, and
`replay` hands each change to the rules: `cards`, `quotas`, `tokens`, `gangs`, `leases`, and, where
the run has settled, `waiting`. `lag` says how stale a correct scheduler's view may be.

It knows requests by `share`, `vram-request`, `vram-limit` and `gpu-count`, and quota totals of
`vram`, `gpus` and `pods`. It expects one priority, no oversubscription, no quota defaults, live
node agents, and pods that ask for no CPU, memory, volume or affinity.
"""

from benchmarks.faults.checker.history import BrokenHistory, recording, revision
from benchmarks.faults.checker.replay import HeldClaim, check
from benchmarks.faults.checker.verdict import Promise, Verdict, Violation

__all__ = [
    "BrokenHistory",
    "HeldClaim",
    "Promise",
    "Verdict",
    "Violation",
    "check",
    "recording",
    "revision",
]

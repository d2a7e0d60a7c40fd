"""How stale a correct scheduler's view of quotas, nodes and gangs may be.

It learns of a change through a watch, and a Binding takes time to land. So a grant passes if it
was right under any version in force during the last `lag_seconds`. That time is counted in
renewals of the allocator's Lease, so it stands still while the leader is frozen or the API server
is down. A leader lists everything when it takes over, so a pod that is younger than the current
term is judged by no version that ended before that term.

Who holds a card, a port or a slot gets no such slack: the scheduler itself made those grants.
"""

from collections.abc import Iterator
from typing import Generic, TypeVar

RENEWAL_SECONDS = 2

Value = TypeVar("Value")


class Timeline(Generic[Value]):
    """The values that one thing has had."""

    def __init__(self, at_first: Value) -> None:
        self.now = at_first
        self._ended: list[tuple[int, Value]] = []

    def change(self, revision: int, value: Value) -> None:
        if value != self.now:
            self._ended.append((revision, self.now))
            self.now = value

    def since(self, revision: int) -> Iterator[Value]:
        """Each value in force at that revision or later, the newest first."""
        yield self.now
        for ended, value in reversed(self._ended):
            if ended <= revision:
                return
            yield value

"""What a check finds."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Promise(StrEnum):
    CAPACITY = "capacity"
    QUOTA = "quota"
    PORT = "port"
    SLOT = "slot"
    GRANT = "grant"
    OWNER = "node owner"
    GANG = "gang"
    EVICTION = "eviction"
    FINALIZER = "finalizer"
    LEASE = "lease"
    FENCE = "fence"
    PROGRESS = "progress"


class Violation(NamedTuple):
    promise: Promise
    revision: int
    sentence: str

    def __str__(self) -> str:
        return f"{self.promise}, at revision {self.revision}: {self.sentence}"


@dataclass
class Verdict:
    violations: list[Violation] = field(default_factory=list)
    binds: int = 0
    steps: int = 0
    """Events read, of every kind."""
    exercised: Counter[str] = field(default_factory=Counter)
    """How often each rule had something to judge."""
    revision: int = 0
    """The last one read."""

    def broke(self, promise: Promise, sentence: str) -> None:
        self.violations.append(Violation(promise, self.revision, sentence))

    def saw(self, what: str, times: int = 1) -> None:
        self.exercised[what] += times

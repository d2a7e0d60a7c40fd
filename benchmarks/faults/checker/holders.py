"""The pods and claims that the rules pass among themselves."""

from dataclasses import dataclass

from benchmarks.faults.checker.asks import Ask, ask_of
from benchmarks.faults.checker.objects import Card, PodObject, Slice

GRANT = "gpuweave.io/allocation"


@dataclass(slots=True, eq=False)
class Holding:
    """The cards that one pod or claim holds."""

    who: str
    namespace: str
    node: str
    parts: list[tuple[Slice, Card]]


class Pod:
    """What it asked for is read once, from the pod as it was created."""

    def __init__(self, key: str, revision: int, first: PodObject) -> None:
        self.key = key
        self.namespace = key.partition("/")[0]
        self.created = self.written = revision
        self.first = self.latest = first
        self.ours = first.spec.scheduler_name == "gpuweave"
        self.ask: Ask | None = ask_of(first.metadata.annotations) if self.ours else None
        self.gang = self.asked("gang") if self.ours else None
        self.node = ""
        self.holding: Holding | None = None
        self.leaving = False
        """Terminating, finished or gone."""
        self.ended = False
        """Finished or gone."""
        self.evicted = False

    def asked(self, key: str) -> str | None:
        return self.first.metadata.annotations.get(f"gpuweave.io/{key}")

    @property
    def waits(self) -> bool:
        return self.ours and not self.node and not self.leaving

    @property
    def gang_size(self) -> int:
        return int(self.asked("gang-size") or 0)

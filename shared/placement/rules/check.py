"""What a rule is.

A rule's pre-filter looks at the demand once. It returns None if the demand does not need the
rule, and else a Check, which filters all nodes at once and can say why each one fails. A
preference's pre-score likewise returns None, or a Score.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints, Mask
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.node_state import NodeState


class Shortfall(NamedTuple):
    """One cause, over all nodes."""

    cause: Cause
    phrase: str
    """Follows a count of nodes: "3 short of CPU"."""
    gap: Floats | Mask
    """0 where the cause does not apply, else the part of the request that is missing."""
    lasting: Mask | None
    """Where it would apply even to an empty node. None: nowhere."""
    describe: Callable[[NodeState, Machine], Miss]


class Check(Protocol):
    def passes(self) -> Mask: ...

    def shortfalls(self) -> Iterable[Shortfall]:
        """Together they cover exactly the present nodes that do not pass."""


PreFilter = Callable[[Fleet, Demand], Check | None]

Score = Callable[[Ints], Floats]
"""A penalty for each of the rows that fit. The packing policy's spans 0 to 1."""

PreScore = Callable[[Fleet, Demand], Score | None]


class MachineCheck(NamedTuple):
    """A check with one cause, which no holder's leaving would cure."""

    mask: Mask
    cause: Cause
    phrase: str
    why: Callable[[Machine], str]
    fix: str

    def passes(self) -> Mask:
        return self.mask

    def shortfalls(self) -> Iterable[Shortfall]:
        def describe(_: NodeState, machine: Machine) -> Miss:
            return Miss(cause=self.cause, message=self.why(machine), fix=self.fix)

        yield Shortfall(self.cause, self.phrase, ~self.mask, ~self.mask, describe)

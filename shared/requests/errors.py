"""A request that cannot be served as written."""

from collections.abc import Sequence

from gpuweave.shared.errors import GpuweaveError

_MOST_PROBLEMS = 20
_LONGEST_SHOWN = 80


class RequestError(GpuweaveError):
    """Every problem at once, so that one edit fixes them all."""

    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = tuple(problems)
        more = len(problems) - _MOST_PROBLEMS
        rest = [f"and {more} more"] if more > 0 else []
        super().__init__("; ".join([*problems[:_MOST_PROBLEMS], *rest]))


def shown(text: str) -> str:
    """A user's value, quoted and short enough for a message."""
    return repr(text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}...")

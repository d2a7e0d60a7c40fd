"""Conditions for the status of a custom resource."""

import time
from collections.abc import Iterable

from gpuweave.shared.api.meta import Condition, timestamp


def condition(
    before: Iterable[Condition], type_: str, holds: bool, reason: str, message: str
) -> Condition:
    """It keeps its old time while its status stays, so an unchanged one compares equal."""
    status = str(holds)
    same = (c.last_transition_time for c in before if (c.type, c.status) == (type_, status))
    return Condition(type_, status, reason, message, next(same, None) or timestamp(time.time()))

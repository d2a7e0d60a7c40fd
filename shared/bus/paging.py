"""Pages of a list that changes between requests."""

import heapq
from collections.abc import Iterable
from operator import itemgetter
from typing import TypeVar

from gpuweave.shared.api.bus import PageRequest

T = TypeVar("T")


def page_of(keyed: Iterable[tuple[str, T]], request: PageRequest) -> tuple[list[T], str]:
    """The items after the cursor, in key order, and the next cursor. Keys must be unique.

    An item that stays in the list is seen exactly once, whatever comes and goes around it.
    """
    later = (item for item in keyed if item[0] > request.cursor)
    items = heapq.nsmallest(request.limit + 1, later, key=itemgetter(0))
    page = items[: request.limit]
    return [value for _, value in page], page[-1][0] if len(items) > len(page) else ""

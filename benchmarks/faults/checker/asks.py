"""What a pod asked for, worked out from the user's own annotations as docs/requests.md says."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from benchmarks.faults.checker.objects import Card, Slice

WHOLE = 1000
"""A card's compute, in the thousandths that grants count."""

_KEYS = tuple(f"gpuweave.io/{key}" for key in ("share", "vram-request", "vram-limit", "gpu-count"))
_MEMORY = re.compile(r"([\d.]+) ?(?:([kmgt])(i?)b?)?", re.IGNORECASE)


class Ask(NamedTuple):
    cards: int
    share: int
    """In thousandths; 0 if it asks for memory alone."""
    vram: int

    def on(self, card: Card) -> Slice:
        return Slice(card.uuid, self.vram or max(1, card.vram * self.share // WHOLE), self.share)


def ask_of(annotations: Mapping[str, str]) -> Ask | None:
    return _ask(*map(annotations.get, _KEYS))


@cache
def _ask(
    share: str | None, request: str | None, limit: str | None, count: str | None
) -> Ask | None:
    cards = int(count or 1)
    if share:
        part = Fraction(share.replace("%", "").strip()) / (100 if "%" in share else 1)
        return Ask(cards, max(1, math.floor(part * WHOLE)), 0)
    if request or limit:
        return Ask(cards, 0, math.ceil(max(mebibytes(request or "0"), mebibytes(limit or "0"))))
    return Ask(cards, WHOLE, 0) if count else None


def mebibytes(text: str) -> Fraction:
    found = _MEMORY.fullmatch(text.strip())
    if found is None:
        raise ValueError(f"the checker cannot read {text!r} as an amount of memory")
    number, unit, binary = found.groups()
    power = "kmgt".index(unit.lower()) + 1 if unit else 0
    size: int = (1024 if binary else 1000) ** power
    return Fraction(number) * size / 2**20

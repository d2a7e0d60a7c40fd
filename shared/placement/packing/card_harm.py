"""The card's part of the potential: a table of harm, in cards, for each kind and free amount.

Waste is what the card is expected to have left when nothing more comes to it. It gets another
request only if enough of the mix fits: a gap that few requests fit has many rivals for those few.

    waste(free) = (1 - chance) * free + chance * mean(waste(free - size), over the sizes that fit)

Fragmentation is the free amount, times the part of the mix that is too large for it. It keeps
small requests together. It fades in a fleet that fills for good, where only waste is final.

A scarce kind has a price, which whoever takes a part of the card pays.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints
from gpuweave.shared.placement.packing.mix import Sample
from gpuweave.shared.placement.packing.room import PARTS_PER_MILLI, TOO_LARGE, needs_in_parts
from gpuweave.shared.placement.packing.scarcity import Flow, Supply

FRAGMENTATION = 0.3
SCARCE_KIND = 2.0
TIGHTNESS = 0.01
"""Among equals, the fuller card."""
DRAINING = 0.1
"""More of that where holders leave: a card that gets no more soon becomes whole again."""
OFFERS = 8
"""A gap is sure to be used if one in this many requests fits it."""
PRIOR_WHOLE_CARDS = 8
"""Before it has seen anything, the mix has this many whole cards, and one of each tenth."""
SMALLEST_MILLI = 10
"""Smaller requests count as this size, which bounds the steps of the recurrence."""
NO_FIT = 1000.0

_LEVELS = WHOLE_CARD + 1
_FREE = np.arange(_LEVELS) / WHOLE_CARD


class Taking(NamedTuple):
    """What a request would do to each card."""

    harm: Floats
    levels: Ints
    """Thousandths free, of the scarcer of memory and compute."""
    levels_after: Ints


class CardHarm:
    def __init__(self, sample: Sample, flow: Flow, supply: Supply) -> None:
        sizes = _size_odds(sample, flow)
        fits = sizes.cumsum(axis=1)
        price = SCARCE_KIND * np.minimum(flow.kind_load, 1)[:, None] ** 2
        harm = (
            expected_waste(sizes)
            + FRAGMENTATION * max(supply.untouched_fraction, supply.turnover) * _FREE * (1 - fits)
            - price * _FREE
            - (TIGHTNESS + DRAINING * supply.turnover) * _FREE**2
        )
        # Requests of memory alone see a card's free memory. All others see its scarcer side, and
        # for them it is a gain when a request takes from the other side.
        self._both = ((sample.pods * sample.reserves_compute).sum() + 1) / (sample.pods.sum() + 1)
        below_zero = ((0, 0), (TOO_LARGE, 0))
        self._by_level = np.pad(self._both * (harm - _FREE), below_zero, constant_values=NO_FIT)
        self._by_memory = np.pad((1 - self._both) * harm, below_zero)
        self._zero = np.arange(len(harm)) * self._by_level.shape[1] + TOO_LARGE

    def of_taking(self, fleet: Fleet, request: GpuRequest, cards: Ints) -> Taking:
        """`cards` is indexed [field of CardRoom, ...]."""
        kinds = cards[0]
        needs = needs_in_parts(tuple(fleet.kinds), request).take(kinds, axis=1)
        rooms = np.empty((2, *needs.shape), np.int64)
        rooms[0] = cards[1:]
        np.subtract(cards[1:], needs, out=rooms[1])
        rooms //= PARTS_PER_MILLI
        memory = rooms[:, 0]
        levels = np.minimum(memory, rooms[:, 1])
        zero = self._zero.take(kinds)
        potential = self._by_level.take(levels + zero)
        if self._both < 1:
            potential += self._by_memory.take(memory + zero)
        size = np.maximum(needs[0], needs[1]) * (self._both / WHOLE_CARD / PARTS_PER_MILLI)
        return Taking(potential[1] - potential[0] - size, levels[0], levels[1])


def _size_odds(sample: Sample, flow: Flow) -> Floats:
    """[kind, size]: the chance that the next request that a card meets has that size."""
    counts = np.zeros((len(sample.size), TOO_LARGE + 1))
    for row, sizes, slices in zip(counts, sample.size, flow.slices, strict=True):
        row += np.bincount(sizes.clip(SMALLEST_MILLI), slices, len(row))
    tenth = WHOLE_CARD // 10
    counts[:, tenth:WHOLE_CARD:tenth] += 1
    counts[:, WHOLE_CARD] += PRIOR_WHOLE_CARDS
    odds: Floats = counts[:, :_LEVELS] / counts.sum(axis=1, keepdims=True)
    return odds


def expected_waste(odds: Floats) -> Floats:
    """[kind, thousandths free], from the odds of each size on each kind."""
    fits = odds.cumsum(axis=1)
    chance = np.minimum(1, OFFERS * fits)
    weight = chance / fits.clip(1e-12)
    padded = np.zeros((len(odds), WHOLE_CARD + _LEVELS))
    waste = padded[:, WHOLE_CARD:]
    waste += (1 - chance) * _FREE
    # below[kind, free] is the waste at free - 1000, ..., free: it lines up with the odds reversed.
    below = sliding_window_view(padded, _LEVELS, axis=1)
    reversed_odds = odds[:, ::-1].copy()
    # Levels that lie closer together than the smallest size do not depend on each other.
    step = int(odds.any(axis=0).argmax())
    for start in range(step, _LEVELS, step):
        block, sizes = slice(start, start + step), slice(-start - step, None)
        after = np.einsum("kls,ks->kl", below[:, block, sizes], reversed_odds[:, sizes])
        waste[:, block] += weight[:, block] * after
    return waste

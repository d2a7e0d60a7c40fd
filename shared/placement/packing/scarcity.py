"""What is scarce: the demand that only some cards can serve, against the supply of those cards.

A load is that demand, over the time in which the mix would fill the whole fleet, divided by the
free supply. At 1 the supply lasts just long enough, if nothing else takes any of it.
"""

from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints, Mask
from gpuweave.shared.placement.packing.mix import Sample


class Supply(NamedTuple):
    free: Floats
    """Free cards by kind, plus one, so that a kind that has run out still has a load."""
    untouched: Ints
    """Cards with no holder, by node."""
    untouched_fraction: float
    turnover: float
    """0 in a fleet that only fills, 1 where holders leave as fast as they come."""


class Flow(NamedTuple):
    """Where the mix would go if each request picked evenly among the free cards that serve it."""

    slices: Floats
    """[kind, request]: how often a card of the kind meets the request."""
    volume: Floats
    """By request: the cards that all its pods take together."""
    kind_load: Floats
    """By kind, from requests that cannot go everywhere: for their model, memory or compute."""


def supply_of(fleet: Fleet) -> Supply:
    kinds = fleet.card_kind
    vram, compute = np.array(
        [(k.vram_room, k.compute_room) if k else (1, 1) for k in fleet.kinds]
    ).T
    usable = (kinds > 0) & fleet.open
    room = np.minimum(fleet.card_vram / vram[kinds], fleet.card_compute / compute[kinds]).clip(0)
    room *= usable
    free = np.bincount(kinds.ravel(), room.ravel(), len(vram)).astype(np.float64) + 1
    free[0] = 0
    untouched = (room == 1).sum(axis=0)
    return Supply(
        free, untouched, untouched.sum() / max(1, usable.sum()), min(1, 2 * fleet.leaving)
    )


def flow_of(sample: Sample, supply: Supply) -> Flow:
    serves = sample.size <= WHOLE_CARD
    reach = _sum_over_kinds(serves, supply.free).clip(1) / max(1, supply.free.sum())
    slices = serves * (sample.pods * sample.cards / reach)
    cards = slices * sample.size / WHOLE_CARD
    volume = _sum_over_kinds(cards, supply.free) / max(1, supply.free.sum())
    kind_load = (cards * (1 - reach)).sum(axis=1) / (volume.sum() or 1)
    return Flow(slices, volume, kind_load)


def block_loads(sample: Sample, flow: Flow, supply: Supply) -> dict[int, tuple[float, float]]:
    """For each count above 1: the load on sets of that many untouched cards in one node.

    Larger requests break up such sets too, so each load comes with the count's own part in it.
    """
    whole = flow.volume * (sample.size == WHOLE_CARD).any(axis=0)
    by_count = np.bincount(sample.cards, whole)
    loads = {}
    for count in (np.flatnonzero(by_count[2:]) + 2).tolist():
        wanted = by_count[count:].sum()
        in_blocks = (supply.untouched // count).sum() * count + 1
        load = wanted / flow.volume.sum() * supply.free.sum() / in_blocks
        loads[count] = load, by_count[count] / wanted
    return loads


def _sum_over_kinds(table: Floats | Mask, weights: Floats) -> Floats:
    total: Floats = (table * weights[:, None]).sum(axis=0)
    return total

"""The node's part of the potential: free cards that the node itself makes hard to use.

Stranding is the free card capacity beyond what the node's CPU, memory or pod slots can feed, at
the mix's mean use of each per card. Pods differ, so the kink at zero is rounded off.

Blocking is the free capacity, times the part of the mix for which the host has no room at all.

Breaking is the untouched cards that do not make up a full set for the multi-card requests, at a
price that rises as such sets get scarce.
"""

import numpy as np

from gpuweave.shared.placement.fleet import Floats
from gpuweave.shared.placement.packing.mix import Sample
from gpuweave.shared.placement.packing.room import FREE_CARDS, HOST, UNTOUCHED_CARDS
from gpuweave.shared.placement.packing.scarcity import Flow, Supply, block_loads

STRANDING = 0.7
ROUNDING = 0.3
BLOCKING = 0.3
BREAKING = 0.05

_STEPS = 1024
"""The steps from none of a resource to the most that any request wants of it."""


class NodeHarm:
    def __init__(self, sample: Sample, flow: Flow, supply: Supply, most_cards: int) -> None:
        # A request that no card can serve says nothing about what the cards will need.
        pods = sample.pods * (flow.volume > 0)
        host = sample.host * (flow.volume > 0)
        used = (host * pods).sum(axis=1)
        self._cards_per_unit = (flow.volume.sum() / used.clip(1))[:, None]
        self._stranding = STRANDING / 2 * (used > 0)

        steps_per_unit = _STEPS / host.max(axis=1, initial=1)
        steps = (host * steps_per_unit[:, None]).astype(np.int64)
        fitting = np.array([np.bincount(row, pods, _STEPS + 1).cumsum() for row in steps])
        self._blocking = BLOCKING * (pods.sum() - fitting) / (pods.sum() or 1)
        self._steps_per_unit = steps_per_unit[:, None]
        self._first_step = np.arange(len(host))[:, None] * (_STEPS + 1)

        untouched = np.arange(most_cards + 1)
        self._breaking = np.zeros(len(untouched))
        for count, (load, part) in block_loads(sample, flow, supply).items():
            self._breaking += BREAKING * min(load, 1) ** 2 * part * (untouched % count)

    def of(self, totals: Floats) -> Floats:
        """`totals` is indexed [field of Totals, node]."""
        free, host = totals[FREE_CARDS], totals[HOST]
        unfed = free - host * self._cards_per_unit
        unfed += np.sqrt(unfed * unfed + ROUNDING * free)
        harm: Floats = self._stranding.dot(unfed)
        steps = np.minimum(host * self._steps_per_unit, _STEPS).astype(np.int64)
        harm += free * np.maximum.reduce(self._blocking.take(steps + self._first_step))
        harm += self._breaking.take(totals[UNTOUCHED_CARDS].astype(np.int64))
        return harm

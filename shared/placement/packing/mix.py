"""The request mix: what the last WINDOW arrivals that want a card asked for."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Floats, Ints
from gpuweave.shared.placement.machine import CardKind
from gpuweave.shared.placement.needs import models_allow
from gpuweave.shared.placement.packing.room import HOST_RESOURCES, TOO_LARGE, host_needs

WINDOW = 2048


class Sample(NamedTuple):
    """The distinct GPU requests of a mix, one to a column."""

    pods: Floats
    """How many asked for it."""
    cards: Ints
    host: Floats
    """[resource of HOST_RESOURCES, request]."""
    size: Ints
    """[kind, request]: the thousandths that it takes of each card, or TOO_LARGE."""
    reserves_compute: Floats
    """1, or 0 for a request of memory alone."""


class Mix:
    def __init__(self) -> None:
        self.arrivals = 0
        self._window: deque[tuple[tuple[str, ...], tuple[int, ...]]] = deque(maxlen=WINDOW)

    def observe(self, demand: Demand) -> None:
        for gpu in () if demand.draws else demand.requests:
            self.arrivals += 1
            # The mix knows one fraction: a card is as full as the larger of the two leaves it.
            share = max(gpu.share_milli, gpu.vram_milli, gpu.compute_milli)
            amounts = gpu.count, share, gpu.vram_mib, gpu.gflops, *host_needs(demand)
            self._window.append((gpu.models, amounts))

    def sample(self, kinds: Sequence[CardKind | None]) -> Sample:
        tally = Counter(self._window)
        table = np.array([amounts for _, amounts in tally], np.float64)
        table = table.reshape(len(tally), 4 + len(HOST_RESOURCES)).T
        count, share, vram, gflops = table[:4]
        model_lists: dict[tuple[str, ...], int] = {}
        list_of = [model_lists.setdefault(models, len(model_lists)) for models, _ in tally]
        list_ids = np.array(list_of, np.int64)
        size = np.full((len(kinds), len(tally)), TOO_LARGE)
        for index, kind in enumerate(kinds):
            if kind is not None:
                allowed = np.array([models_allow(m, kind.model) for m in model_lists], np.bool_)
                # Any compute is too much for a kind whose TFLOPS are unknown.
                compute = np.ceil(gflops * WHOLE_CARD / max(kind.gflops, 0.5))
                memory = np.maximum(share * kind.vram_mib, vram * WHOLE_CARD) // kind.vram_room
                larger = np.maximum(memory, (share + compute) * WHOLE_CARD // kind.compute_room)
                larger[share == WHOLE_CARD] = WHOLE_CARD
                fits = allowed[list_ids] & (vram <= kind.vram_mib)
                size[index] = np.where(fits, larger.clip(1, TOO_LARGE), TOO_LARGE)
        pods = np.array(list(tally.values()), np.float64)
        return Sample(pods, count.astype(np.int64), table[4:], size, np.sign(share + gflops))

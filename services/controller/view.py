"""The nodes and what is held on each, as the controller knows them."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpuweave.services.controller.holdings import Holding, HoldingKey
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.machine import Machine

_BURST_CHANGES, _BURST_SECONDS = 40, 2.0


class Use(NamedTuple):
    gpus: float
    """Each slice's larger fraction of its card, summed."""
    vram_mib: int
    tflops: float


class FleetView:
    """Listeners get the name of a node that has changed. They run on every bind: keep them tiny."""

    def __init__(self) -> None:
        self.machines: dict[str, Machine] = {}
        self.on_machine: list[Callable[[str], None]] = []
        self.on_holdings: list[Callable[[str], None]] = []
        self._holdings: dict[str, dict[HoldingKey, Holding]] = {}
        self._changes: deque[float] = deque(maxlen=_BURST_CHANGES)

    @property
    def is_busy(self) -> bool:
        """Whether grants are pouring in, so that all other writes should give way."""
        full = len(self._changes) == _BURST_CHANGES
        return full and self._changes[0] > time.monotonic() - _BURST_SECONDS

    def set_machine(self, name: str, machine: Machine | None) -> None:
        if machine == self.machines.get(name):
            return
        if machine is None:
            del self.machines[name]
        else:
            self.machines[name] = machine
        for listener in self.on_machine:
            listener(name)

    def replace_holding(self, old: Holding | None, new: Holding | None) -> None:
        if old == new:
            return
        if old:
            held = self._holdings.get(old.node, {})
            held.pop(old.key, None)
            if not held:
                self._holdings.pop(old.node, None)
        if new:
            self._holdings.setdefault(new.node, {})[new.key] = new
        self._changes.append(time.monotonic())
        for node in {holding.node for holding in (old, new) if holding}:
            for listener in self.on_holdings:
                listener(node)

    def holdings(self, node: str) -> Iterator[Holding]:
        """A pod whose EGPU is gone holds its grant in its own right."""
        held = self._holdings.get(node, {})
        for holding in held.values():
            outlived = holding.egpu and ("egpu", holding.namespace, holding.egpu) not in held
            yield holding._replace(egpu="") if outlived else holding

    def uses(self, node: str) -> Iterator[tuple[Holding, Use]]:
        """What is held of the cards that the node has. An EGPU stands for the pods within it."""
        machine = self.machines.get(node)
        kinds = {card.uuid: card.kind for card in machine.cards} if machine else {}
        for holding in self.holdings(node):
            for part in () if holding.egpu else holding.slices:
                if kind := kinds.get(part.uuid):
                    compute = part.compute_milli / WHOLE_CARD
                    gpus = max(part.vram_mib / kind.vram_mib, compute)
                    yield holding, Use(gpus, part.vram_mib, compute * kind.gflops / 1000)

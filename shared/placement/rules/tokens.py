"""One live pod for each rollout slot and automatic host port, whatever admission handed out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api import names
from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Mask
from gpuweave.shared.placement.holder import Holder, Token
from gpuweave.shared.placement.rules.check import Check, Shortfall


class _Taken:
    def __init__(self, fleet: Fleet) -> None:
        self.holders: dict[Token, dict[str, Holder]] = {}

    def add(self, holder: Holder, row: int) -> None:
        for token in holder.tokens:
            self.holders.setdefault(token, {})[holder.id] = holder

    def remove(self, holder: Holder, row: int) -> None:
        for token in holder.tokens:
            del self.holders[token][holder.id]
            if not self.holders[token]:
                del self.holders[token]


class _Clash(NamedTuple):
    nowhere: Mask
    miss: Miss

    def passes(self) -> Mask:
        return self.nowhere

    def shortfalls(self) -> Iterable[Shortfall]:
        phrase = "barred, as another pod has its slot or port"
        yield Shortfall(Cause.TAKEN, phrase, ~self.nowhere, None, lambda *_: self.miss)


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    for key, value in demand.tokens:
        for other in fleet.index(_Taken).holders.get((key, value), {}).values():
            # A slot passes to a replacement at once. A port is in use until its pod has gone.
            if not (key == names.SLOT and other.leaving):
                message = f"the pod {other.namespace}/{other.name} also has {key}: {value}"
                miss = Miss(Cause.TAKEN, message, "delete this pod, so that it is admitted anew")
                return _Clash(np.zeros(fleet.size, np.bool_), miss)
    return None

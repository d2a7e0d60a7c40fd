"""Which waiting pods their quotas would let bind, so that room is bought for those alone."""

from collections.abc import Sequence

from gpuweave.shared.placement.allowance import Allowance
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.expansion.catalogue import Catalogue
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.plan import Member
from gpuweave.shared.placement.quota import Amounts, amounts_on, total_of

_Promised = dict[tuple[str, str], Amounts]
"""By namespace and the limit's title."""


class _Remainder(Allowance):
    """What is left once the pods further up the queue have had theirs."""

    def __init__(self, fleet: Fleet, demand: Demand, promised: _Promised) -> None:
        super().__init__(fleet, demand.payer, demand.scope)
        self.keys = [(demand.payer, limit.title) for limit, _ in self._limits]
        self._limits = [
            (limit, total_of((used, promised.get(key, Amounts()))))
            for key, (limit, used) in zip(self.keys, self._limits, strict=True)
        ]


def ration(
    fleet: Fleet, catalogue: Catalogue, members: Sequence[Member]
) -> tuple[list[Member], dict[str, str]]:
    """Those within quota, and by UID why the others are not. Some offer must suit each."""
    within, over = [], {}
    promised: _Promised = {}
    for member in members:
        demand = member.demand
        if demand.gpu is not None and not demand.draws and demand.payer in fleet.facts.limits:
            remainder = _Remainder(fleet, demand, promised)
            charges = _charges(catalogue, demand)
            charge = next((each for each in charges if not remainder.excesses(each)), None)
            if charge is None:
                excesses = "; ".join(remainder.excesses(charges[0]))
                over[member.pod.metadata.uid] = f"It would be over quota. {excesses}."
                continue
            for key in remainder.keys:
                promised[key] = total_of((promised.get(key, Amounts()), charge))
        within.append(member)
    return within, over


def _charges(catalogue: Catalogue, demand: Demand) -> list[Amounts]:
    """What it comes to on each kind of card on offer, least first."""
    kinds = {card.kind for offer in catalogue.suiting(demand) for card in offer.machine.cards}
    charges = sorted(filter(None, (amounts_on(demand.requests, kind) for kind in kinds)))
    return charges or [Amounts(pods=1)]

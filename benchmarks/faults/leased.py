"""Judges what bus clients were told, which the API server never sees."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from benchmarks.churn.clients import CARDS, Tenure


def broken_leases(
    tenures: Sequence[Tenure],
    store_losses: Sequence[tuple[float, float]],
    takeovers: Mapping[str, Iterable[float]],
) -> Iterator[str]:
    """Nothing is lost, and no port or slot is given twice, unless leader and store both went."""

    def both_went(service: str, start: float, end: float) -> bool:
        return any(start <= at <= end for at in takeovers.get(service, ())) and any(
            began <= end and start <= over for began, over in store_losses
        )

    by_number = defaultdict(list)
    for tenure in tenures:
        service = tenure.offer.service
        if tenure.lost_at and not both_went(service, tenure.until.time, tenure.lost_at):
            yield f"{service} lost {tenure.id} at {tenure.lost_at:.1f}, with a leader or store left"
        if tenure.offer is not CARDS and tenure.until.time > tenure.since.time:
            by_number[service, *tenure.held.values()].append(tenure)
    for (service, number), holders in by_number.items():
        for first, second in pairwise(sorted(holders, key=lambda tenure: tenure.since.time)):
            # Renewing a lost hold takes a new one, which may be the same number again.
            if second.since.time < first.until.time and not both_went(
                service, first.since.time, first.until.time
            ):
                yield f"{service} gave {number} to both {first.id} and {second.id}"

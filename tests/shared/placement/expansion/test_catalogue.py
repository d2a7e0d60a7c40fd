import pytest
from msgspec.structs import replace

from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.expansion.catalogue import falls_short
from gpuweave.shared.placement.expansion.offers import Offer
from gpuweave.shared.placement.machine import CardKind
from tests.support.builders import machine, stored_pod

OFFERED, SMALLER = (machine("n", 1, kind=CardKind("Tesla T4", mib)) for mib in (16384, 15360))
CASES = {
    "fits-none": (SMALLER, [16000], True),
    "fits-one": (SMALLER, [16000, 8000], False),
    "none-waits": (SMALLER, [], False),
    "the-offer-promised-no-more": (SMALLER, [20000], False),
    "cordoned": (replace(OFFERED, cordoned=True), [16000], False),
    "sick": (replace(OFFERED, cards=(replace(OFFERED.cards[0], healthy=False),)), [16000], False),
}


@pytest.mark.parametrize(("arrived", "sizes", "expected"), CASES.values(), ids=CASES)
def test_falls_short(arrived, sizes, expected):
    demands = [demand_of(stored_pod("p", GpuRequest(vram_mib=mib))) for mib in sizes]
    assert falls_short(Offer("one", OFFERED, (), 1.0), arrived, demands) == expected

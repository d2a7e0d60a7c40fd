import pytest

from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.machine import CardKind
from gpuweave.shared.placement.needs import need_on

A10 = CardKind("NVIDIA A10", 23028, 125_000)


@pytest.mark.parametrize(
    ("request_", "kind", "need"),
    [
        (GpuRequest(share_milli=333), A10, (7668, 333)),
        (GpuRequest(share_milli=1000), A10, (23028, 1000)),
        (GpuRequest(share_milli=1), CardKind("tiny", 10), (1, 1)),
        (GpuRequest(vram_mib=100), A10, (100, 0)),
        (GpuRequest(gflops=62_500), A10, (11514, 500)),
        (GpuRequest(gflops=1, vram_mib=5), A10, (5, 1)),
        (GpuRequest(gflops=1), CardKind("unknown", 1024), None),
        (GpuRequest(share_milli=1, models=("A100",)), A10, None),
    ],
    ids=[
        "share-rounds-down",
        "whole",
        "never-zero",
        "memory-alone",
        "compute-alone",
        "compute-rounds-up",
        "unknown-tflops",
        "other-model",
    ],
)
def test_what_a_request_takes_from_a_card(request_, kind, need):
    assert need_on(request_, kind) == need

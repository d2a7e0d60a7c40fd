import pytest

from gpuweave.services.gpu_allocator.binding import grant_annotations
from gpuweave.shared.api import grant, names
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.needs import need_on
from tests.support.builders import A100, machine


@pytest.mark.parametrize(
    ("amounts", "fraction", "memory", "compute"),
    [
        ({"share_milli": 1000}, "1", "81920m", "100"),
        ({"share_milli": 1}, "0.000988", "81m", "1"),
        ({"vram_mib": 8192}, "0.1", "8192m", "100"),
        ({"gflops": 31_200, "gflops_limit": 156_000}, "0.1", "8192m", "50"),
        ({"gflops": 31_200, "gflops_limit": 999_000}, "0.1", "8192m", "100"),
    ],
    ids=["whole", "tiny-is-never-no-cap", "memory-alone", "limit-is-the-cap", "limit-over-card"],
)
def test_the_limits_that_a_container_sees(amounts, fraction, memory, compute):
    request = GpuRequest(containers=("a", "b"), **amounts)
    part = grant.Slice("GPU-n1-0", *need_on(request, A100), request.containers)

    annotations = grant_annotations((request,), [part], machine(kind=A100), "")

    for container in request.containers:
        values = [annotations[names.env_annotation(container, v)] for v in grant.GRANT_VARIABLES]
        assert values == ["GPU-n1-0", fraction, memory, compute]

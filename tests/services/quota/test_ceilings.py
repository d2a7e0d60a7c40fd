import msgspec
import pytest

from gpuweave.services.quota.ceilings import defaults_of, judge
from gpuweave.shared.api.quota import GpuQuota, QuotaDefaults
from gpuweave.shared.api.request import GpuRequest
from tests.support.builders import A100, GIB, T4

HALF = GpuRequest(share_milli=500)
PASSES, PASSES_FOR_NOW = (False, True), (False, False)
REFUSED, REFUSED_FOR_NOW = (True, True), (True, False)


def quota(**spec):
    return msgspec.convert({"metadata": {"name": "q"}, "spec": spec}, GpuQuota)


def memory(gib, **fields):
    return GpuRequest(vram_mib=gib * GIB, **fields)


CASES = {
    "no-ceiling": ({}, [memory(80)], [], PASSES),
    "exactly": ({"vram": "8Gi"}, [memory(8)], [T4], PASSES),
    "times-the-cards": ({"vram": "8Gi"}, [memory(5, count=2)], [], REFUSED),
    "over-all-grants": ({"vram": "8Gi"}, [memory(5), memory(4)], [T4], REFUSED),
    "zero-is-zero": ({"gpuCount": 0}, [HALF], [], REFUSED),
    "tflops-exactly": ({"tflops": "10"}, [GpuRequest(gflops=10_000)], [T4], PASSES),
    "tflops-over": ({"tflops": "10"}, [GpuRequest(gflops=10_001)], [T4], REFUSED),
    "share-no-cards": ({"vram": "8Gi"}, [HALF], [], PASSES_FOR_NOW),
    "share-one-kind-will-do": ({"vram": "8Gi"}, [HALF], [T4, A100], PASSES),
    "share-over-on-all": ({"vram": "7Gi"}, [HALF], [T4, A100], REFUSED_FOR_NOW),
    "share-of-compute": ({"tflops": "32"}, [HALF], [T4], REFUSED_FOR_NOW),
    "small-kind-filtered-out": (
        {"vram": "8Gi"},
        [GpuRequest(share_milli=500, models=("A100",))],
        [T4, A100],
        REFUSED_FOR_NOW,
    ),
    "grants-on-different-kinds": ({"vram": "28Gi"}, [HALF, memory(20)], [T4, A100], PASSES),
}


@pytest.mark.parametrize(("single", "requests", "kinds", "expected"), CASES.values(), ids=CASES)
def test_ceilings(single, requests, kinds, expected):
    refusals, lasting = judge([quota(single=single)], tuple(requests), kinds)
    assert (bool(refusals), lasting) == expected


def test_each_default_comes_from_the_first_quota_that_sets_it():
    quotas = [quota(defaults={"vram": "1Gi"}), quota(defaults={"vram": "2Gi", "tflops": 5})]
    assert defaults_of(quotas) == QuotaDefaults("1Gi", 5)

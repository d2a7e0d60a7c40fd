import msgspec
import pytest
from msgspec.structs import replace

from gpuweave.services.quota.status import NOTHING_USED, fullness, status_of, totals_of, uncounted
from gpuweave.shared.api.quota import GpuQuota

USED = replace(NOTHING_USED, holders=3, vram_mib=1536, gpus_milli=950, gflops=100_000)


def quota(**total):
    return msgspec.convert({"metadata": {"name": "q"}, "spec": {"total": total}}, GpuQuota)


@pytest.mark.parametrize(
    ("total", "expected"),
    [
        pytest.param({}, (0, "", False), id="no-total"),
        pytest.param({"vram": "3Gi", "pods": 4}, (75, "pods", False), id="fullest"),
        pytest.param({"gpus": 1}, (95, "gpus", True), id="at-the-threshold"),
        pytest.param({"gpus": "1.001"}, (94, "gpus", False), id="just-under"),
        pytest.param({"tflops": "50"}, (200, "tflops", True), id="lowered"),
        pytest.param({"pods": 0}, (100, "pods", True), id="lowered-to-zero"),
    ],
)
def test_fullness(total, expected):
    assert fullness(quota(**total), USED) == expected


def test_use_is_written_as_limits_are():
    expected = {"vram": "1536Mi", "tflops": "100", "gpus": "0.95", "pods": 3}
    assert msgspec.to_builtins(totals_of(USED)) == expected


def test_an_outage_keeps_the_figures_and_the_alert():
    counted = replace(quota(gpus=1), status=status_of(quota(gpus=1), USED))
    assert status_of(counted, USED) == counted.status

    stale = uncounted(counted)
    assert [(c.type, c.status) for c in stale.conditions] == [("Ready", "False"), ("Alert", "True")]
    assert stale.used == counted.status.used
    assert uncounted(replace(counted, status=stale)) == stale

import pytest

from gpuweave.services.port_allocator.settings import PortSettings
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.settings import read_settings


def test_a_range_includes_both_ends():
    settings = read_settings(PortSettings, {"GPUWEAVE_CLUSTER_PORTS": " 40000 - 40002\n"})
    assert list(settings.ports("cluster_ports")) == [40000, 40001, 40002]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        *((text, "is not a range") for text in ("", "20000", "9-3", "0-5", "1-65536", "a-b")),
        ("20000-28000", "overlaps GPUWEAVE_PER_NODE_PORTS"),
        ("32767-40000", "overlaps GPUWEAVE_SERVICE_NODE_PORTS"),
    ],
)
def test_a_bad_range_is_refused_by_name(value, message):
    with pytest.raises(GpuweaveError, match=f"GPUWEAVE_CLUSTER_PORTS='{value}' {message}"):
        read_settings(PortSettings, {"GPUWEAVE_CLUSTER_PORTS": value})

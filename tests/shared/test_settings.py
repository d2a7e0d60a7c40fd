import pytest

from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.settings import Settings, read_settings


def test_values_are_read_by_type():
    environ = {"GPUWEAVE_HEALTH_PORT": " 9000 ", "GPUWEAVE_STRICT_CERTIFICATES": "False"}

    assert read_settings(Settings, environ) == Settings(health_port=9000, strict_certificates=False)


def test_every_bad_value_is_named_at_once():
    environ = {"GPUWEAVE_HEALTH_PORT": "70000", "GPUWEAVE_LOG_LEVEL": "loud"}

    with pytest.raises(GpuweaveError, match=r"HEALTH_PORT='70000'.*LOG_LEVEL='loud'"):
        read_settings(Settings, environ)

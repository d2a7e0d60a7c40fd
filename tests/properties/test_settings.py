"""Any value of any service's setting is refused by name at the start, or else works."""

import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.services.bus_keeper.service import KeeperSettings
from gpuweave.services.controller.service import ControllerSettings
from gpuweave.services.gpu_allocator.settings import AllocatorSettings
from gpuweave.services.node_agent.settings import AgentSettings
from gpuweave.services.node_expander.settings import ExpanderSettings
from gpuweave.services.port_allocator.settings import PortSettings
from gpuweave.services.webhook.service import WebhookSettings
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.settings import read_settings
from tests.support.properties import EXTREMES, examples, texts

_SERVICES = (
    *(KeeperSettings, ControllerSettings, AllocatorSettings, AgentSettings),
    *(ExpanderSettings, PortSettings, WebhookSettings),
)
FIELDS = {field: type_ for type_ in _SERVICES for field in type_.__struct_fields__}


def check(field, text):
    variable = f"GPUWEAVE_{field.upper()}"
    try:
        settings = read_settings(FIELDS[field], {variable: text})
    except GpuweaveError as error:
        assert variable in str(error)
        return
    value = getattr(settings, field)
    assert not isinstance(value, float) or math.isfinite(value)
    assert msgspec.json.encode(value)
    if isinstance(settings, AgentSettings):
        assert settings.is_fatal(-1)


@pytest.mark.parametrize("field", FIELDS)
def test_extreme_text(field):
    for text in EXTREMES:
        check(field, text)


@given(st.sampled_from(list(FIELDS)), texts)
def test_any_text(field, text):
    check(field, text)


PORTS = st.sampled_from([0, 1, 27_999, 28_000, 32_767, 32_768, 65_535, 65_536])


@examples(60)
@given(PORTS, PORTS, st.sampled_from(["-", " - "]))
def test_a_range_of_ports_is_taken_if_it_is_clear_of_the_others(first, last, dash):
    environ = {"GPUWEAVE_CLUSTER_PORTS": f" {first}{dash}{last}\n"}

    if 1 <= first <= last <= 65_535 and (last < 28_000 or first > 32_767):
        assert read_settings(PortSettings, environ).ports("cluster_ports") == range(first, last + 1)
    else:
        with pytest.raises(GpuweaveError, match="GPUWEAVE_CLUSTER_PORTS"):
            read_settings(PortSettings, environ)

"""Whatever the text, each reader gives a sound value or its own error, and nothing else."""

import math
import re
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from opentelemetry.trace import get_current_span

from gpuweave.cli.connections import checked_namespace
from gpuweave.cli.request import _in_namespace
from gpuweave.services.bus_keeper.accounts import read_integrator
from gpuweave.services.controller.holdings import workload_of
from gpuweave.services.dpu_selector.label_selector import parse_selector
from gpuweave.services.node_expander.claims import next_serial
from gpuweave.services.node_expander.orders import _SERVES, _serves
from gpuweave.services.pod_counter.slots import slot_of
from gpuweave.services.port_allocator.choice import port_of
from gpuweave.services.webhook.review import read_review
from gpuweave.shared.api import names
from gpuweave.shared.api.callers import Integrator, censor
from gpuweave.shared.api.card_models import ModelTable, model_matches
from gpuweave.shared.api.gang import GANG, GANG_SIZE, MAX_GANG_SIZE, gang_of, stated_size
from gpuweave.shared.api.gpu_messages import Wanted
from gpuweave.shared.api.gpu_node import MAX_TFLOPS
from gpuweave.shared.api.grant import decode_grant
from gpuweave.shared.api.meta import KubeObject, ObjectMeta, OwnerReference
from gpuweave.shared.api.quantity import parse_quantity, resource_amount
from gpuweave.shared.api.request import decode_requests
from gpuweave.shared.api.selectors import Requirement
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.server import TIMEOUT_HEADER, _timeout
from gpuweave.shared.bus.wanted import claim_demand
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.holds.pods import TaggedPod
from gpuweave.shared.kube.client import retry_seconds
from gpuweave.shared.telemetry import parent_context, traceparent_of
from tests.support.properties import EXTREMES, examples, texts

NEVER = ()


def annotated(key, text):
    return ObjectMeta(annotations={key: text})


def gang(name, size):
    metadata = ObjectMeta(annotations={GANG: name, GANG_SIZE: size})
    return 1 <= stated_size(metadata) <= MAX_GANG_SIZE and gang_of(metadata).name


def claim(field):
    return lambda text: claim_demand(Wanted(**{field: text}), "ns", {}).gpu.has_amount


def held(hold_of, key, text):
    hold = hold_of(TaggedPod(metadata=annotated(key, text)))
    return hold is None or 0 <= hold.number < 10**9


def rated(text):
    table = ModelTable({"Z9": text})
    return bool(table.problems) or 0 < table.tflops("Z9") <= MAX_TFLOPS


def traced(text):
    continued = traceparent_of(get_current_span(parent_context(text)))
    return continued is None or continued[3:52] in text


def job(suffix):
    owner = OwnerReference("Job", f"j-{suffix}", "u", True)
    pod = ObjectMeta(creation_timestamp="2027-01-01T00:00:00Z", owner_references=(owner,))
    return workload_of(pod)


def as_json(read):
    return lambda text: read(text.encode(errors="surrogatepass")) is not None


# Each says whether what it read is sound.
READERS = {
    "quantity": (lambda text: math.isfinite(parse_quantity(text)), ValueError),
    "resource": (lambda text: resource_amount("cpu", text) <= 1 << 52, NEVER),
    "gang size": (lambda text: gang("g", text), ValueError),
    "gang name": (lambda text: gang(text, "2"), ValueError),
    "normal form": (decode_requests, ValueError),
    "grant": (lambda text: decode_grant(text) == (), ValueError),
    "grant's unknown field": (lambda text: decode_grant('[{"x":' + text), ValueError),
    **{f"claim {field}": (claim(field), BusError) for field in Wanted.__struct_fields__},
    "slot": (lambda text: held(slot_of, names.SLOT, f"owner/{text}"), NEVER),
    "slot's owner": (lambda text: held(slot_of, names.SLOT, text), NEVER),
    "port": (lambda text: held(port_of, names.PORT, text), NEVER),
    "card rating": (rated, NEVER),
    "card model": (
        lambda text: model_matches(text, text) == bool(re.search(r"[^\W_]", text.casefold())),
        NEVER,
    ),
    "label's number": (lambda text: not Requirement("k", "Gt", (text,)).admits(text), NEVER),
    "label selector": (lambda text: all(r.key for r in parse_selector(text[:4096])), ValueError),
    "traceparent": (traced, NEVER),
    "timeout header": (lambda text: math.isfinite(_timeout({TIMEOUT_HEADER: text})), NEVER),
    "Retry-After": (lambda text: 0 <= retry_seconds(text) < 10**6, NEVER),
    "censored prose": (lambda text: censor(f"pod {text}", Integrator("i", ("a",))), NEVER),
    "integrator": (lambda text: read_integrator(text, {"namespaces": [text]}), ValueError),
    "review": (as_json(read_review), msgspec.DecodeError),
    "job's minute": (job, NEVER),
    "claim's serial": (lambda text: next_serial([f"gpuweave-{text}"[:253]]) > 0, NEVER),
    "claim's pods": (
        lambda text: _serves(KubeObject(metadata=annotated(_SERVES, text))) >= 0,
        NEVER,
    ),
    "--namespace": (checked_namespace, GpuweaveError),
    "request's JSON": (as_json(lambda body: _in_namespace(b'{"a":' + body, "ns")), BusError),
}


def check(name, text):
    read, refusal = READERS[name]
    with suppress(refusal):
        assert read(text), (name, text[:80])


@pytest.mark.parametrize("name", READERS)
def test_extreme_text(name):
    for text in EXTREMES:
        check(name, text)


@examples(200)
@given(texts)
def test_any_text(text):
    for name in READERS:
        check(name, text)

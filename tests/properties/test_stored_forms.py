"""What we write as JSON reads back the same, and damaged JSON is an error that callers expect."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.api import names
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.grant import Slice, decode_grant, encode_grant
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import CardFilter, GpuRequest, decode_requests, encode_request
from gpuweave.shared.kube.informer import _Event
from gpuweave.shared.kube.listing import decode_object
from gpuweave.shared.placement.decide import place
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.holder import bound_holder
from gpuweave.shared.placement.pool_policies import PoolPolicies
from tests.support.builders import fleet_of, machine, stored_pod
from tests.support.properties import damaged, examples

WORDS = st.lists(st.text(max_size=3), max_size=2).map(tuple)
MILLI = st.integers(0, 1000)
REQUESTS = st.builds(
    GpuRequest,
    count=st.integers(1, 64),
    share_milli=MILLI,
    vram_mib=st.integers(1, 16 << 20),
    gflops=st.integers(0, 10**9),
    compute_milli=MILLI,
    containers=WORDS,
    only=st.none() | st.builds(CardFilter, uuids=WORDS),
)
SLICES = st.builds(Slice, st.text(max_size=3), st.integers(0, 1 << 32), MILLI, WORDS)
GRANT = [{"uuid": "GPU-n1-0", "vramMiB": 1, "computeMilli": 1, "containers": ["a"], "later": 1}]
_ONLY = {"exactModels": ["Tesla T4"], "modelParts": ["t4"], "uuids": ["GPU-n1-0"], "indices": [0]}
NORMAL_FORM = [{"count": 1, "vramMiB": 1, "gflops": 1, "models": ["T4"], "only": _ONLY, "egpu": ""}]


def annotated(key, value, **spec):
    return stored_pod(metadata={"annotations": {key: json.dumps(value)}}, **spec)


@examples(40)
@given(st.lists(REQUESTS, min_size=1, max_size=2), st.lists(SLICES, max_size=2))
def test_requests_and_grants_read_back(requests, slices):
    assert decode_requests(encode_request(*requests)) == tuple(requests)
    assert decode_grant(encode_grant(slices)) == tuple(slices)


@given(damaged(NORMAL_FORM))
def test_a_damaged_request_is_refused_with_advice_or_decided(stored):
    try:
        demand = demand_of(annotated(names.REQUEST, stored))
    except ValueError as error:
        assert str(error).endswith("Create the pod again")
    else:
        placement = place(fleet_of(machine()), demand, PoolPolicies())
        assert placement is None or all(part.vram_mib > 0 for part in placement.slices)


@given(damaged(GRANT))
def test_a_damaged_grant_closes_its_node_or_takes_what_it_says(grant):
    holder = bound_holder(annotated(names.ALLOCATION, grant, nodeName="n1"))
    node = fleet_of(machine(), holder).nodes["n1"]

    if holder.grant_unreadable:
        assert "cannot be read" in node.other_owner
    else:
        taken = sum(part["vramMiB"] for part in grant if part["uuid"] == "GPU-n1-0")
        assert node.free_vram == [16384 - taken]


_POD = {
    "spec": {"nodeName": "n", "priority": 1, "containers": [{"name": "a", "ports": [{}]}]},
    "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
}


@examples(50)
@given(damaged(_POD).filter(lambda pod: isinstance(pod, dict)))
def test_a_watch_line_with_a_damaged_object_spoils_only_that_object(pod):
    line = json.dumps({"type": "ADDED", "object": pod | {"metadata": {"name": "p"}}})

    read = decode_object(decode_json(line, _Event).object, Pod)

    assert read is None or read.metadata.name == "p"


@examples(30)
@given(st.text('"\\[]{}a', max_size=6), st.sampled_from(["[]", "{}"]))
def test_what_lies_beside_deep_nesting_is_read(text, brackets):
    opening = "[" if brackets == "[]" else f"{{{json.dumps(text)}:"
    deep = opening * 3000 + json.dumps(text) + brackets[1] * 3000
    grant = json.dumps([{"uuid": text, "x": "DEEP", "vramMiB": 1, "computeMilli": 2}] * 2)

    assert decode_grant(grant.replace('"DEEP"', deep)) == (Slice(text, 1, 2),) * 2
    with pytest.raises(msgspec.DecodeError):
        decode_grant(grant.replace('"DEEP"', deep[:-1]))


@given(st.binary(max_size=12))
def test_any_bytes_are_json_or_a_decode_error(data):
    for framed in (data, b'"' + data + b'"'):
        with suppress(msgspec.DecodeError):
            assert decode_json(framed, object) == json.loads(framed)

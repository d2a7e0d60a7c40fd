"""Today's structs read all that each release stored, and drop no field of it."""

import json

import msgspec
import pytest

from gpuweave.services.controller.meter import _StoredPage
from gpuweave.services.gpu_allocator.records import NodeRecord
from gpuweave.services.pod_counter.mirror import _StoredTarget
from gpuweave.services.pod_counter.slots import slot_of
from gpuweave.services.port_allocator.choice import port_of
from gpuweave.shared.api import names
from gpuweave.shared.api.crds import definitions
from gpuweave.shared.api.gang import gang_of
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import decode_requests, encode_request
from gpuweave.shared.holds.desk import _StoredHold
from gpuweave.shared.holds.pods import TaggedPod
from gpuweave.shared.placement.holder import bound_holder
from tests.stored.contents import KINDS
from tests.stored.releases import RELEASES

VALUES = {
    "gpuweave-ledger": NodeRecord,
    "gpuweave-pod-counter": _StoredHold,
    "gpuweave-pod-counter-owners": _StoredTarget,
    "gpuweave-port-allocator": _StoredHold,
    "gpuweave-cost": _StoredPage,
}
pytestmark = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


def in_full(value):
    """As JSON, with the fields that are at their defaults."""
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.fields(value)
        return {field.encode_name: in_full(getattr(value, field.name)) for field in fields}
    if isinstance(value, dict):
        return {key: in_full(item) for key, item in value.items()}
    return list(map(in_full, value)) if isinstance(value, list | tuple) else value


def assert_kept(stored, read):
    if isinstance(stored, dict):
        for key, item in stored.items():
            assert_kept(item, read[key])
    elif isinstance(stored, list):
        for pair in zip(stored, read, strict=True):
            assert_kept(*pair)
    else:
        assert stored == read


def test_stored_values(release):
    for name, values in release["buckets"].items():
        assert values
        for value in values.values():
            assert_kept(json.loads(value), in_full(msgspec.json.decode(value, type=VALUES[name])))


def test_custom_resources(release):
    ours = [item for item in release["objects"] if item["apiVersion"] == names.API_VERSION]
    for item in ours:
        read = msgspec.json.decode(json.dumps(item), type=KINDS[item["kind"]][1])
        assert_kept({key: item[key] for key in ("spec", "status") if key in item}, in_full(read))
    assert {item["kind"] for item in ours} <= {
        crd["spec"]["names"]["kind"] for crd in definitions()
    }


def test_pod_annotations(release):
    pods = {item["metadata"]["name"]: item for item in release["objects"] if item["kind"] == "Pod"}
    granted = {}
    for item in pods.values():
        pod = msgspec.convert(item, Pod)
        if request := pod.metadata.annotations.get(names.REQUEST):
            assert_kept(json.loads(request), json.loads(encode_request(*decode_requests(request))))
        if pod.spec.node_name:
            granted[pod.metadata.name] = json.loads(msgspec.json.encode(bound_holder(pod).slices))

    answers = release["answers"]
    assert granted == {g["name"]: g["gpus"] for g in answers["gpu.list"] if g["kind"] == "pod"}
    assert gang_of(msgspec.convert(pods["gang-0"], Pod).metadata).name == "job"
    tagged = msgspec.convert(pods["slot-and-port"], TaggedPod)
    assert port_of(tagged).number == answers["ports.list"][0]["port"]
    assert slot_of(tagged).number == answers["counter.get"][0]["slot"]

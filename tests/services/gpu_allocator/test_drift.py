import json

import msgspec
import pytest
from msgspec.structs import replace

from gpuweave.services.gpu_allocator.drift import ListedPod, compare_key, compare_pods
from gpuweave.services.gpu_allocator.records import encode_record
from gpuweave.shared.api import names
from gpuweave.shared.api.grant import Slice, encode_grant
from gpuweave.shared.bus.kv import Entry
from gpuweave.shared.placement.holder import Claim, bound_holder, reservation_of
from tests.support.builders import fleet_of, holder, machine, stored_pod

GRANT = encode_grant([Slice("GPU-n1-0", 1024, 0)])


def pod(version="1", grant=GRANT, node="n1", phase="Running", uid="p", **spec):
    metadata = {"resourceVersion": version, "uid": uid, "annotations": {names.ALLOCATION: grant}}
    return stored_pod(metadata=metadata, status={"phase": phase}, nodeName=node, **spec)


BOUND, UNBOUND, UNREADABLE = pod(), pod("0", node=""), pod(grant="?")
FOREIGN = pod(schedulerName="other")
HELD = bound_holder(BOUND)
CASES = {
    "in step": (BOUND, BOUND, HELD, []),
    "a bind in flight": (UNBOUND, UNBOUND, HELD, []),
    "a waiting pod": (UNBOUND, UNBOUND, None, []),
    "an unreadable grant": (UNREADABLE, UNREADABLE, bound_holder(UNREADABLE), []),
    "another scheduler's pod": (FOREIGN, FOREIGN, bound_holder(FOREIGN), []),
    "kept room": (None, None, reservation_of(HELD), []),
    "a claim": (None, None, replace(HELD, claim=Claim(0, "")), []),
    "an EGPU": (None, None, replace(HELD, egpu="granted"), []),
    "a lost deletion": (None, BOUND, HELD, ["ghost_share"]),
    "a hold of no pod": (None, None, HELD, ["ghost_share"]),
    "a lost end": (pod("2", phase="Failed"), BOUND, HELD, ["ghost_share"]),
    "a namesake": (pod("2", uid="q"), BOUND, HELD, ["missed_pod", "ghost_share"]),
    "a lost bind": (BOUND, UNBOUND, None, ["missed_pod"]),
    "a lost holder": (BOUND, BOUND, None, ["missed_pod"]),
    "another node": (BOUND, BOUND, replace(HELD, node="n2"), ["changed_grant"]),
    "a grant that was spoilt": (UNREADABLE, BOUND, HELD, ["changed_grant"]),
    "a pod never seen": (UNBOUND, None, None, ["stale_pod"]),
    "a waiting pod that went": (None, UNBOUND, None, ["stale_pod"]),
}


@pytest.mark.parametrize(("real", "watched", "held", "expected"), CASES.values(), ids=CASES)
def test_pods(real, watched, held, expected):
    listed = [msgspec.convert(msgspec.to_builtins(real), ListedPod)] if real else []
    findings = compare_pods(
        listed, {"default/p": watched} if watched else {}, {held.id: held} if held else {}
    )

    assert [finding.drift for finding in findings if finding] == expected


def test_keys():
    a, b = holder(vram=1), holder(vram=2)

    def value(*holders, closed_until=None):
        return encode_record(fleet_of(machine(), *holders).nodes["n1"], 1, closed_until)

    wanted = value(a, b)
    assert json.loads(value(b, a)) != json.loads(wanted)
    assert compare_key(Entry(value(b, a, closed_until=1.0), 5), 5, wanted) is None
    assert compare_key(None, 5, wanted) == "missing_key"
    assert compare_key(Entry(wanted, 4), 5, wanted) == "stale_key"
    assert compare_key(Entry(value(a), 5), 5, wanted) == "stale_key"
    assert compare_key(Entry(b"\xff", 5), 5, wanted) == "stale_key"
    assert compare_key(Entry(wanted, 6), 5, wanted) == "altered_key"

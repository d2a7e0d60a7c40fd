import re
from datetime import datetime

import msgspec
import pytest

from gpuweave.services.controller.card_status import gpu_name
from gpuweave.services.controller.holdings import BoundPod, Holding, pod_holding, workload_of
from gpuweave.services.controller.prices import hourly
from gpuweave.services.controller.view import FleetView, Use
from gpuweave.shared.api import names
from gpuweave.shared.api.cost import Pricing
from gpuweave.shared.api.grant import Slice, encode_grant
from gpuweave.shared.api.meta import ObjectMeta, OwnerReference
from gpuweave.shared.api.request import GpuRequest, encode_request
from gpuweave.shared.placement.machine import Card
from tests.support.builders import T4, machine

CREATED = "2027-01-02T09:00:30Z"
MINUTE = int(datetime.fromisoformat(CREATED).timestamp() // 60)


@pytest.mark.parametrize(
    ("owner", "workload"),
    [
        ("", "Pod/p"),
        ("ReplicaSet/my-chat-7d9f", "Deployment/my-chat"),
        ("ReplicaSet/my-chat", "ReplicaSet/my-chat"),
        (f"Job/nightly-{MINUTE}", "CronJob/nightly"),
        ("Job/train-20270102", "Job/train-20270102"),
        ("StatefulSet/db-7d9f", "StatefulSet/db-7d9f"),
    ],
)
def test_a_pod_is_charged_to_its_top_owner(owner, workload):
    owners = (OwnerReference(*owner.split("/"), "uid", True),) if owner else ()
    labels = {"pod-template-hash": "7d9f"}
    pod = ObjectMeta("p", labels=labels, owner_references=owners, creation_timestamp=CREATED)
    assert workload_of(pod) == workload


@pytest.mark.parametrize(
    ("qos", "cost"), [("", 5), ("medium", 5), ("low", 4), ("high", 6), ("__class__", 5)]
)
def test_a_level_replaces_only_the_prices_that_it_names(qos, cost):
    levels = {"low": {"perCardHour": 0}, "high": {"perTflopsHour": "0.1"}}
    pricing = msgspec.convert({"perCardHour": 2, "perGiBHour": "0.5", "qos": levels}, Pricing)
    assert hourly(Use(0.5, 8192, 10), pricing, qos).cost == cost


@pytest.mark.parametrize(("key", "qos"), [("gpuweave.io/qos", "low"), ("tensor-fusion.ai/qos", "")])
def test_a_pod_pays_at_its_recorded_level_from_its_bind(key, qos):
    annotations = {
        key: "low",
        names.ALLOCATION: encode_grant((Slice("GPU-n1-0", 1024, 0),)),
        names.REQUEST: encode_request(GpuRequest(vram_mib=1024)),
    }
    bind = {"type": "PodScheduled", "status": "True", "lastTransitionTime": CREATED}
    pod = {"metadata": {"annotations": annotations}, "status": {"conditions": [bind]}}
    holding = pod_holding(msgspec.convert(pod, BoundPod))
    assert (holding.qos, holding.bound_at) == (qos, MINUTE * 60 + 30)


def test_a_pod_in_an_egpu_counts_only_once_the_egpu_is_gone():
    view = FleetView()
    view.set_machine("n1", machine())
    egpu = Holding("egpu", "a", "e", "n1", (Slice("GPU-n1-0", 8192, 0),), "EGPU/e")
    pod = Holding("pod", "a", "p", "n1", (Slice("GPU-n1-0", 1024, 250),), "Pod/p", egpu="e")
    view.replace_holding(None, egpu)
    view.replace_holding(None, pod)
    assert [use for _, use in view.uses("n1")] == [Use(0.5, 8192, 0)]
    view.replace_holding(egpu, None)
    assert [use for _, use in view.uses("n1")] == [Use(0.25, 1024, 16.25)]


def test_a_burst_of_grants_makes_the_view_busy():
    view = FleetView()
    for i in range(100):
        assert i > 10 or not view.is_busy
        view.replace_holding(None, Holding("pod", "a", f"p{i}", "n1", (), "Pod/p"))
    assert view.is_busy


def test_every_card_has_a_valid_name_of_its_own():
    nodes = ["n", "a.b", "a-b", "x" * 46 + ".y", "x" * 253, "x" * 252 + "y"]
    uuids = ["GPU-A", "gpu-a", "GPU_A.", "G" * 128]
    found = {gpu_name(node, Card(uuid, 1023, T4)) for node in nodes for uuid in uuids}
    assert len(found) == len(nodes) * len(uuids)
    assert all(re.fullmatch("[a-z0-9][-a-z0-9]{0,61}[a-z0-9]", name) for name in found)

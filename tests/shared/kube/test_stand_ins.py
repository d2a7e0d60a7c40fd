import msgspec

from gpuweave.shared.api import names
from gpuweave.shared.api.egpu import Egpu
from gpuweave.shared.api.gpu_node import GpuNode
from gpuweave.shared.api.grant import Slice, encode_grant
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.kube.listing import decode_object
from gpuweave.shared.placement.holder import bound_holder

HELD = (Slice("GPU-1", 1024, 0),)


def read(type_, **fields):
    return decode_object(msgspec.Raw(msgspec.json.encode(fields)), type_)


def test_an_unreadable_bound_pod_keeps_its_grant():
    metadata = {"name": "p", "annotations": {names.ALLOCATION: encode_grant(HELD)}}
    spec = {"nodeName": "n1", "schedulerName": names.SCHEDULER, "priority": "high"}

    holder = bound_holder(read(Pod, metadata=metadata, spec=spec))

    assert (holder.node, holder.slices) == ("n1", HELD)
    assert holder.resources["cpu"] > 10**9


def test_an_unreadable_waiting_pod_is_not_placed():
    assert read(Pod, metadata={"name": "p"}, spec={"affinity": 1}).spec.scheduling_gates


def test_an_unreadable_egpu_keeps_its_slices():
    egpu = read(Egpu, metadata={"name": "e"}, spec={"nodeName": "n1"}, status={"gpus": HELD})

    assert (egpu.spec.node_name, egpu.status.gpus) == ("n1", HELD)


def test_an_unreadable_gpu_node_offers_no_card():
    assert read(GpuNode, metadata={"name": "n1"}, spec={"gpus": [{"uuid": 1}]}).spec.gpus == ()


def test_an_unreadable_bound_pod_keeps_its_host_ports_and_whole_cards():
    main = {"ports": [{"hostPort": 80}], "resources": {"requests": {names.NATIVE_GPU: "2"}}}
    spec = {"nodeName": "n1", "priority": "high", "containers": [main]}

    holder = bound_holder(read(Pod, metadata={"name": "p"}, spec=spec))

    assert holder.host_ports == ((80, "TCP", "0.0.0.0"),)
    assert holder.resources[names.NATIVE_GPU] == 2

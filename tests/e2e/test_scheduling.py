"""From a pod's creation to its bind and its release."""

import asyncio

import pytest
from msgspec.structs import replace

from gpuweave.shared.api import names
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.meta import CONFIG_MAPS, Kind
from gpuweave.shared.api.node import DRA_DRIVER, NODES, RESOURCE_SLICES, Taint
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import JSON_PATCH, KubeRefusal
from gpuweave.shared.placement.machine import CardKind
from tests.support.builders import A100, GIB, container, machine
from tests.support.world import eventually, grant

HALF, WHOLE = {"vram-request": "8Gi"}, {"vram-request": "16Gi"}


async def test_the_binding_carries_the_grant_and_its_variables(world):
    await world.add_nodes(machine(cards=2, kind=A100))

    pod = await world.run("a", {"share": "25%", "gpu-count": 2})

    assert grant(pod) == [
        {"uuid": f"GPU-n1-{i}", "vramMiB": 20480, "computeMilli": 250, "containers": ["main"]}
        for i in (0, 1)
    ]
    annotations = pod["metadata"]["annotations"]
    seen = {
        variable["name"]: annotations[variable["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1]]
        for variable in pod["spec"]["containers"][0]["env"]
    }
    assert seen == {
        "NVIDIA_VISIBLE_DEVICES": "runtime.nvidia.com/gpu=GPU-n1-0,runtime.nvidia.com/gpu=GPU-n1-1",
        "GPUWEAVE_MEMORY_FRACTION": "0.25",
        "CUDA_DEVICE_MEMORY_LIMIT": "20480m",
        "CUDA_DEVICE_SM_LIMIT": "25",
    }


async def test_a_burst_gets_exactly_the_room_there_is(world):
    await world.add_nodes(machine("n1", 2), machine("n2", 3))

    await asyncio.gather(*(world.create(f"p{i}", {"share": "0.25"}) for i in range(40)))

    async def all_decided():
        pods = await world.pods()
        return pods if all(pod["status"].get("conditions") for pod in pods) else None

    assert sum("nodeName" in pod["spec"] for pod in await eventually(all_decided)) == 20


@pytest.mark.parametrize("amount", ["16Gi", "16384Mi", "16G"])
async def test_no_way_of_writing_memory_fits_a_full_card(world, amount):
    await world.add_nodes(machine())
    await world.run("full", WHOLE)

    await world.create("late", {"vram-request": amount})

    await world.waiting("late", "used 16384 of 16384 MiB")


async def test_finished_pods_release_their_share_once(world):
    await world.add_nodes(machine())
    await world.run("a", HALF)
    await world.run("b", HALF)
    await world.create("c", WHOLE)
    await world.waiting("c")

    await world.set_phase("a", "Succeeded")
    await world.set_phase("b", "Failed")
    await world.bound("c")
    await world.delete("a")
    await world.delete("b")
    await world.create("d", {"vram-request": "1Gi"})

    await world.waiting("d", "used 16384 of 16384 MiB")


async def test_a_terminating_pod_holds_its_share_and_its_removal_wakes_the_next(world):
    await world.add_nodes(machine())
    await world.run("a", WHOLE)
    await world.delete("a", {"gracePeriodSeconds": 600})
    await world.create("b", WHOLE)
    assert (await world.waiting("b"))["reason"] == "Unschedulable"

    await world.delete("a")

    await world.bound("b", seconds=5)


async def test_freed_room_goes_to_the_highest_priority(world):
    await world.add_nodes(machine())
    await world.run("first", WHOLE)
    await world.create("older", HALF)
    await world.create("higher", WHOLE, priorityClassName="high-but-patient")
    await world.waiting("higher")

    await world.delete("first")

    await world.bound("higher")
    await world.waiting("older")


async def test_the_condition_and_event_count_nodes_by_cause(world):
    await world.add_nodes(
        machine("cordoned", cordoned=True),
        machine("tainted", taints=(Taint("team", "NoSchedule", "vision"),)),
        machine("small", cpu=1),
    )

    await world.create("a", HALF, containers=[container(cpu="2")])

    message = (await world.waiting("a"))["message"]
    assert message.startswith("0/3 nodes fit: 1 cordoned, 1 tainted, 1 short of CPU.")

    async def event():
        events = (await world.get(Kind("v1", "events").path("default")))["items"]
        return [e for e in events if e["reason"] == "FailedScheduling" and e["message"] == message]

    assert len(await eventually(event)) == 1
    await world.kube.patch(NODES.path(name="cordoned"), {"spec": {"unschedulable": False}})
    assert (await world.bound("a"))["spec"]["nodeName"] == "cordoned"


async def test_pods_of_other_schedulers_count_against_the_node(world):
    await world.add_nodes(machine(cpu=4))
    await world.create("other", nodeName="n1", containers=[container(cpu="3")])

    await world.create("ours", HALF, containers=[container(cpu="2")])

    await world.waiting("ours", "CPU: requested 2000m, used 3000m of 4000m")


async def test_cards_are_not_granted_while_a_device_plugin_offers_them(world):
    await world.add_nodes(machine())
    status = NODES.path(name="n1", subresource="status")
    await world.kube.patch(status, {"status": {"allocatable": {names.NATIVE_GPU: "1"}}})
    await eventually(lambda: _explains(world, "device plugin"))
    await world.create("a", HALF)
    await world.waiting("a", "a device plugin advertises nvidia.com/gpu")

    await world.kube.patch(status, {"status": {"allocatable": {names.NATIVE_GPU: "0"}}})

    await world.bound("a")


async def test_cards_are_not_granted_while_a_dra_driver_offers_them(world):
    pool = {"name": "n1", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRA_DRIVER, "nodeName": "n1", "pool": pool, "devices": [{"name": "gpu-0"}]}
    await world.add_nodes(machine())
    await world.kube.create(RESOURCE_SLICES.path(), {"metadata": {"name": "n1"}, "spec": spec})
    await eventually(lambda: _explains(world, "a DRA driver advertises its cards"))
    await world.create("a", HALF)

    await world.kube.delete(RESOURCE_SLICES.path())

    await world.bound("a")


async def test_a_card_that_two_nodes_list_is_granted_once(world):
    original = machine("n1")
    await world.add_nodes(original, replace(original, name="n2"))
    await world.run("a", WHOLE)

    await world.create("b", WHOLE, nodeSelector={"kubernetes.io/hostname": "n2"})

    await eventually(lambda: _explains(world, "1 without a healthy card"))
    verdicts = (await world.ask("gpu.explain", {"pod": "b"}))["nodes"]
    assert "the GPUNode n1 also lists GPU-n1-0" in str(verdicts)


async def test_a_whole_card_stays_exclusive_when_it_grows_and_a_claim_stays_when_it_shrinks(world):
    await world.add_nodes(machine(cards=2))
    whole = grant(await world.run("a", {"share": "1"}))[0]["uuid"]
    await world.ask("gpu.allocate", {"id": "job", "request": {"vram": "16Gi"}})
    sizes = [17000 if whole == f"GPU-n1-{i}" else 16000 for i in (0, 1)]
    patch = [
        {"op": "add", "path": f"/spec/gpus/{i}/vramMiB", "value": v} for i, v in enumerate(sizes)
    ]

    await world.kube.patch(GPU_NODES.path(name="n1"), patch, JSON_PATCH)
    await world.restart("gpu-allocator")

    await world.create("b", {"vram-request": "100Mi"})
    await world.waiting("b")
    assert (await world.ask("gpu.renew", {"id": "job"}))["node"] == "n1"


async def test_a_node_written_by_hand_with_no_status_takes_pods(world):
    await world.add_nodes(machine())
    await world.kube.delete(NODES.path(name="n1"))

    await world.kube.create(NODES.path(), {"metadata": {"name": "n1"}})

    await world.run("a", HALF)
    await world.delete("a")


async def _explains(world, text):
    return text in (await world.ask("gpu.explain", {"request": {"share": 1}}))["summary"]


async def test_an_unknown_model_serves_memory_and_then_tflops_once_it_is_in_the_table(world):
    await world.add_nodes(machine(kind=CardKind("Acme Z9", 16 * GIB)))
    await world.run("memory", {"vram-request": "1Gi"})
    await world.create("compute", {"tflops-request": "50"})
    await world.waiting("compute", "the TFLOPS of Acme Z9 are not known")
    table = CONFIG_MAPS.path(names.SYSTEM_NAMESPACE, names.CARD_MODELS_CONFIG_MAP)

    await world.kube.patch(table, {"data": {"z9": "200", "broken": "many"}})

    assert grant(await world.bound("compute"))[0]["computeMilli"] == 250
    await world.kube.patch(table, {"data": None})


async def test_a_gated_pod_takes_nothing_until_it_is_let_go(world):
    await world.add_nodes(machine())
    await world.create("a", WHOLE, schedulingGates=[{"name": "example.com/hold"}])
    await world.run("b", WHOLE)
    await world.delete("b")
    await world.granted_mib(0)

    await world.kube.patch(PODS.path("default", "a"), {"spec": {"schedulingGates": None}})

    await world.bound("a")


@pytest.mark.parametrize(
    ("cards", "named"),
    [
        ([{"vramMiB": 0}], "vramMiB"),
        ([{"vramMiB": "16Gi"}], "vramMiB"),
        ([{"uuid": "GPU-1,all"}], "uuid"),
        ([{"tflops": -1}], "tflops"),
        ([{}, {"index": 1}], "Duplicate"),
    ],
    ids=["no-memory", "memory-as-text", "comma-in-uuid", "negative-tflops", "same-card-twice"],
)
async def test_a_bad_gpu_node_is_refused_by_field(world, cards, named):
    good = {"uuid": "GPU-1", "index": 0, "model": "Tesla T4", "vramMiB": 1024}
    gpu_node = {
        "apiVersion": names.API_VERSION,
        "kind": "GPUNode",
        "metadata": {"name": "n1"},
        "spec": {"gpus": [good | card for card in cards]},
    }

    with pytest.raises(KubeRefusal, match=named):
        await world.kube.create(GPU_NODES.path(), gpu_node)


@pytest.mark.parametrize(
    ("rival", "winner"), [({}, "meant"), ({"priorityClassName": "high-but-patient"}, "older")]
)
async def test_a_bought_node_goes_to_its_pods_unless_a_higher_priority_waits(world, rival, winner):
    await world.create("older", HALF, **rival)
    meant = await world.create("meant", WHOLE)
    await world.waiting("meant")

    await world.add_nodes(machine(bought_for=f"gone,{meant['metadata']['uid']}"))

    await world.bound(winner)

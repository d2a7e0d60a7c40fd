"""GPUWorkloads: scaling, replacement and rollouts."""

import json
import time
from datetime import datetime

import msgspec
import pytest

from gpuweave.shared.api.workload import WORKLOADS
from gpuweave.shared.kube.client import KubeRefusal
from tests.services.webhook.manifests import resource
from tests.support.builders import machine
from tests.support.workloads import is_ready, name_of, own_team, template
from tests.support.world import NOW, eventually


@pytest.fixture
async def team(world):
    async with own_team(world.kube) as team:
        yield team


async def test_it_scales_through_the_subresource(team):
    await team.add(3)
    workers = await team.workers(3)
    assert {worker["spec"]["schedulerName"] for worker in workers} == {"gpuweave"}
    assert not any("finalizers" in worker["metadata"] for worker in workers)
    await team.set_ready(workers[0])
    await team.workload("Unschedulable", replicas=3, readyReplicas=1)

    path = WORKLOADS.path(team.namespace, "w", "scale")
    scale = (await team.kube.get(path, dict))["status"]
    selected = await team.kube.get(
        team.pods.path(), dict, query={"labelSelector": scale["selector"]}
    )
    assert scale["replicas"] == len(selected["items"]) == 3

    await team.kube.patch(path, {"spec": {"replicas": 1}})
    await team.workload("Ready", replicas=1)
    assert list(map(name_of, await team.workers(1))) == [name_of(workers[0])]
    with pytest.raises(KubeRefusal, match="replicas"):
        await team.edit(replicas=-1)


async def test_a_crash_while_it_scales_starts_no_worker_twice(team, sandbox):
    await team.add(30)
    await eventually(team.workers_now)
    await sandbox.stop("controller", kill=True)
    before = {worker["metadata"]["uid"] for worker in await team.workers_now()}
    # The standby would wait out the dead leader's Lease.
    await team.kube.delete(
        "/apis/coordination.k8s.io/v1/namespaces/gpuweave-system/leases/gpuweave-controller"
    )
    await sandbox.start("controller")

    await team.workload("Unschedulable", replicas=30)
    workers = await team.workers(30)
    assert before <= {worker["metadata"]["uid"] for worker in workers}
    assert {int(name_of(worker).rsplit("-", 1)[1]) for worker in workers} == set(range(30))


async def test_a_failed_worker_is_replaced_after_a_pause_that_grows(team):
    await team.add(1)
    (worker,) = await team.workers(1)
    for pause in (1, 2):
        failed_at = time.time()
        await team.set_status(worker, phase="Failed", message="out of memory")
        (worker,) = await team.workers(1, without=worker)
        assert time.time() - failed_at >= pause
    setback = (await team.workload("Unschedulable"))["setback"]
    assert setback["count"] == 2
    assert "out of memory" in setback["message"]
    started = datetime.fromisoformat(worker["metadata"]["creationTimestamp"]).timestamp()
    assert started >= int(setback["retryAt"])


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        (template("25"), "write 25%"),
        (template(comand=["x"]), "comand"),
        ({"spec": {}}, "containers"),
    ],
    ids=["by-us", "misspelt", "empty"],
)
async def test_a_refused_worker_shows_in_the_conditions_until_mended(team, pod, message):
    await team.add(2, pod)
    assert message in (await team.workload("WorkerRefused", replicas=0))["message"]
    await team.edit(template=template())
    await team.workload("Unschedulable", replicas=2, setback=None)


@pytest.mark.parametrize("depth", [3000, 9000])
async def test_a_deeply_nested_template_harms_nothing_else(team, depth):
    deep = resource("GPUWorkload", "deep", {"template": {"spec": {"nested": "HERE"}}})
    body = json.dumps(deep).replace('"HERE"', '{"a":' * depth + "1" + "}" * depth)
    path = WORKLOADS.path(team.namespace)
    await team.kube.create(path, msgspec.Raw(body))

    async def is_refused():
        return b"WorkerRefused" in await team.kube.call("GET", f"{path}/deep")

    await eventually(is_refused)
    await team.add(1)
    await team.workload("Unschedulable", replicas=1)


async def test_a_new_gang_replaces_the_old_one_whole(world, team):
    def gang(name):
        pod = template()
        pod["metadata"]["annotations"] |= {"gpuweave.io/gang": name, "gpuweave.io/gang-size": "4"}
        return pod

    async def bound(count):
        workers = await team.workers(count)
        return all(worker["spec"].get("nodeName") for worker in workers) and workers

    await world.add_nodes(machine(cards=4))
    await team.add(4, gang("first"))
    for worker in await eventually(lambda: bound(4)):
        await team.set_ready(worker)
    await team.workload("Ready")
    await team.edit(template=gang("second"))
    assert sum(map(is_ready, await eventually(lambda: bound(8)))) == 4


async def test_none_starts_while_it_is_being_deleted(team):
    await team.add(1)
    (worker,) = await team.workers(1)
    path = WORKLOADS.path(team.namespace, "w")
    await team.kube.delete(path, {"propagationPolicy": "Foreground"})
    try:
        await team.kube.delete(team.pods.path(name_of(worker)), NOW)
        # Workloads are served in order, so a later one's status shows that this one was seen.
        later = {"replicas": 0, "template": template()}
        manifest = {"apiVersion": WORKLOADS.api_version, "kind": "GPUWorkload", "spec": later}
        await team.kube.create(
            WORKLOADS.path(team.namespace), manifest | {"metadata": {"name": "later"}}
        )
        await team.status(WORKLOADS, "later", "Ready")
        assert await team.workers_now() == []
    finally:
        await team.kube.patch(path, {"metadata": {"finalizers": None}})


@pytest.mark.parametrize(("cards", "fewest"), [(4, 3), (3, 2)], ids=["room", "full"])
async def test_a_new_template_replaces_workers_by_degrees(world, team, cards, fewest):
    await world.add_nodes(machine(cards=cards))
    serving = []

    async def run_pods_until(image):
        """One step of a kubelet at a time."""
        workers = await team.workers_now()
        serving.append(sum(map(is_ready, workers)))
        for worker in workers:
            if "deletionTimestamp" in worker["metadata"]:
                await team.kube.delete(team.pods.path(name_of(worker)), NOW)
            elif worker["spec"].get("nodeName") and not is_ready(worker):
                await team.set_ready(worker)
        images = [w["spec"]["containers"][0]["image"] for w in workers if is_ready(w)]
        return images == [image] * 3 and len(workers) == 3

    await team.add(3, template("1", image="v1"))
    await eventually(lambda: run_pods_until("v1"))
    await team.workload("Ready", readyReplicas=3)

    serving.clear()
    await team.edit(template=template("1", image="v2"))
    await eventually(lambda: run_pods_until("v2"))
    await team.workload("Ready", readyReplicas=3, updatedReplicas=3)
    assert min(serving) == fewest

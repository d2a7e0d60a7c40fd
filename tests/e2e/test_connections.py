"""Clients, from admission to the address of a worker."""

import time
from collections import Counter

import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.meta import timestamp
from gpuweave.shared.api.pool import GPU_POOLS
from gpuweave.shared.api.request import GpuRequest, decode_requests
from gpuweave.shared.api.workload import CONNECTIONS
from tests.services.webhook.manifests import VOID, asking, manifest, resource
from tests.support.builders import machine
from tests.support.workloads import name_of, own_team
from tests.support.world import NOW, eventually

CLIENT = {"workload": "w"}
DEDICATED = CLIENT | {"dedicated-worker": "true"}


@pytest.fixture
async def team(kube):
    async with own_team(kube, {"gpuweave.io/enabled": "true"}) as team:
        yield team


def fields_in_env(pod):
    env = pod["spec"]["containers"][0]["env"]
    assert env[0] == VOID
    return {entry["name"]: entry["valueFrom"]["fieldRef"]["fieldPath"] for entry in env[1:]}


async def no_connections(team):
    async def check():
        return not (await team.kube.get(CONNECTIONS.path(team.namespace), dict))["items"]

    await eventually(check)


async def test_a_client_learns_its_connection_which_waits_for_a_worker(team):
    nameless = manifest(CLIENT, name=None, schedulerName="volcano")
    nameless["metadata"]["generateName"] = "client-"
    await team.pods.create(nameless, dry_run=True)
    client = await team.pods.create(nameless)
    assert client["spec"]["schedulerName"] == "volcano"
    assert names.REQUEST not in client["metadata"]["annotations"]
    assert fields_in_env(client) == {
        "GPUWEAVE_CONNECTION_NAME": "metadata.name",
        "GPUWEAVE_CONNECTION_NAMESPACE": "metadata.namespace",
    }

    await team.connection(name_of(client), "NoWorkload")
    await team.add(1, port=9000)
    await team.connection(name_of(client), "NoReadyWorker")
    (worker,) = await team.workers(1)
    ip = await team.set_ready(worker)
    await team.connection(name_of(client), address=f"{ip}:9000", worker=name_of(worker))
    await team.set_ready(worker, False)
    await team.connection(name_of(client), "NoReadyWorker", address="")

    await team.kube.delete(team.pods.path(name_of(client)), NOW)
    await no_connections(team)


async def test_clients_spread_evenly_and_only_those_of_a_failed_worker_move(team):
    clients = [f"c{index}" for index in range(6)]
    await team.add(3)
    workers = await team.workers(3)
    for worker in workers:
        await team.set_ready(worker)
    await team.workload("Ready")
    for name in clients:
        await team.pods.create(manifest(CLIENT, name=name))

    async def links():
        return {name: (await team.connection(name))["worker"] for name in clients}

    before, lost = await links(), name_of(workers[0])
    assert list(Counter(before.values()).values()) == [2, 2, 2]
    await team.set_status(workers[0], phase="Failed")

    async def moved():
        return lost not in (after := await links()).values() and after

    after = await eventually(moved)
    assert list(Counter(after.values()).values()) == [3, 3]
    assert all(after[name] == before[name] for name in clients if before[name] != lost)


async def test_clients_that_come_before_their_workers_spread_too(world, team):
    await world.add_nodes(machine())
    await team.add(2)
    for name in ("a", "b"):
        await team.pods.create(manifest(CLIENT, name=name))
        await team.connection(name, "NoReadyWorker")

    async def bound():
        workers = await team.workers(2)
        return all(worker["spec"].get("nodeName") for worker in workers) and workers

    async def reasons():
        items = (await team.kube.get(CONNECTIONS.path(team.namespace), dict))["items"]
        found = {item["status"]["conditions"][0]["reason"] for item in items}
        return found == {"Connected", "WorkersStarting"}

    first, second = await eventually(bound)
    await team.workload("Scaling", replicas=2)
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(time.time())}
    await team.set_status(first, phase="Running", podIP="10.0.1.1", conditions=[ready])
    await eventually(reasons)
    await team.set_ready(second)
    assert (await team.connection("a"))["worker"] != (await team.connection("b"))["worker"]


async def test_a_dedicated_worker_is_replaced_and_goes_with_its_client(team):
    await team.add(0)
    client = await team.pods.create(manifest(DEDICATED))
    (first,) = await team.workers(1)
    await team.connection("pod", address=f"{await team.set_ready(first)}:8000")
    await team.workload("Ready", replicas=0)

    await team.set_status(first, phase="Failed")
    (second,) = await team.workers(1, without=first)
    await team.connection("pod", address=f"{await team.set_ready(second)}:8000")

    await team.set_status(client, phase="Succeeded")
    await no_connections(team)
    await team.workers(0)


async def test_a_client_made_again_under_its_name_gets_a_new_connection(team):
    await team.pods.create(manifest(CLIENT))
    await team.connection("pod", "NoWorkload")
    await team.kube.delete(team.pods.path("pod"), NOW)
    again = await team.pods.create(manifest({"workload": "other"}))

    async def renewed():
        return "'other'" in (await team.connection("pod", "NoWorkload"))["message"]

    await eventually(renewed)
    connection = await team.kube.get(CONNECTIONS.path(team.namespace, "pod"), dict)
    assert connection["metadata"]["ownerReferences"][0]["uid"] == again["metadata"]["uid"]


async def test_a_template_that_names_its_own_workload_does_not_multiply(team):
    pod = manifest(DEDICATED, name=None)
    await team.add(0, {"metadata": pod["metadata"], "spec": pod["spec"]})
    await team.pods.create(manifest(DEDICATED))
    (worker,) = await team.workers(1)
    await team.connection(name_of(worker), "ClientIsAWorker")


async def test_a_remote_mode_pod_gets_a_worker_once_its_pool_names_an_image(team):
    asks = {"is-local-gpu": "false", "gpupool": "remote", "vram-request": "4Gi", "qos": "low"}
    pod = manifest(
        annotations={f"tensor-fusion.ai/{key}": value for key, value in asks.items()},
        labels={"tensor-fusion.ai/enabled": "true"},
        containers=[asking({names.NATIVE_GPU: "2"})],
    )
    await team.kube.create(GPU_POOLS.path(), resource("GPUPool", "remote", {}))
    try:
        local = await team.pods.create(pod, dry_run=True)
        assert "has no spec.workerImage" in team.pods.warnings
        assert local["metadata"]["annotations"][names.POOL] == "remote"

        await team.kube.patch(GPU_POOLS.path(name="remote"), {"spec": {"workerImage": "tf:1"}})

        async def is_remote():
            await team.pods.create(pod, dry_run=True)
            return not team.pods.warnings

        await eventually(is_remote)
        client = await team.pods.create(pod)
        (worker,) = await team.workers(1)
        await team.connection("pod", address=f"{await team.set_ready(worker)}:8000")
    finally:
        await team.kube.delete(GPU_POOLS.path(name="remote"))

    assert client["spec"]["schedulerName"] == "default-scheduler"
    assert client["spec"]["containers"][0]["resources"] == {}
    assert fields_in_env(client)["TENSOR_FUSION_CONNECTION_NAME"] == "metadata.name"
    assert worker["spec"]["containers"][0]["image"] == "tf:1"
    written = worker["metadata"]["annotations"]
    assert (written[names.POOL], written["gpuweave.io/qos"]) == ("remote", "low")
    assert decode_requests(written[names.REQUEST]) == (
        GpuRequest(count=2, vram_mib=4096, compute_milli=1000, containers=("worker",)),
    )

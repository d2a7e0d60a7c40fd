"""One full sandbox with no services, used through kubectl."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from gpuweave.sandbox.machines import default_fleet
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.kv import ABSENT, Bucket
from gpuweave.shared.errors import GpuweaveError
from tests.support.harness import sandbox_for_tests
from tests.support.world import eventually


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    # Too deep for a socket address, and awkward for a shell.
    directory = tmp_path_factory.mktemp("full") / ("it's deep " * 12).strip()
    with sandbox_for_tests(directory, machines=default_fleet(), services=()) as running:
        yield running


def kubectl(box, arguments, *objects):
    result = subprocess.run(
        ["sh", "-c", f'. "$0/env" && kubectl {arguments}', box.directory],
        input="\n".join(map(json.dumps, objects)),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


def wait_for(box, target, field, value):
    kubectl(box, f"wait {target} --for=create --timeout=60s")
    kubectl(box, f"wait {target} --for=jsonpath={{.status.{field}}}={value} --timeout=60s")


def pod_spec(*command, cpu="0", **fields):
    container = {"name": "main", "image": "busybox", "command": command}
    return {"containers": [container | {"resources": {"requests": {"cpu": cpu}}}], **fields}


def make(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def replicated(kind, name):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(runtimeClassName="nvidia")}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return make(kind, name, "apps/v1", spec=spec)


def test_machines_become_ready_managed_nodes_with_cards(box):
    node = json.loads(kubectl(box, "get node t4-1 -o json"))
    assert node["metadata"]["labels"]["gpuweave.io/managed"] == "true"
    assert node["spec"] == {}
    assert node["status"]["allocatable"] == {"cpu": "16", "memory": "68719476736", "pods": "110"}
    models = kubectl(box, "get gpunode t4-1 -o jsonpath={.spec.gpus[*].model}")
    assert models == "Tesla T4 Tesla T4"


def test_workloads_run_and_are_cleaned_up(box):
    def job(name, *command):
        template = {"spec": pod_spec(*command, restartPolicy="Never")}
        return make("Job", name, "batch/v1", spec={"backoffLimit": 0, "template": template})

    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    kubectl(
        box,
        "-n team create -f -",
        make("Namespace", "team"),
        replicated("Deployment", "web"),
        replicated("StatefulSet", "db"),
        job("good", "sleep", "1"),
        job("bad", "sh", "-c", "exit 3"),
        make("PodDisruptionBudget", "web", "policy/v1", spec=budget),
    )
    wait_for(box, "-n team deployment/web", "availableReplicas", 2)
    wait_for(box, "-n team statefulset/db", "readyReplicas", 2)
    wait_for(box, "-n team job/good", "succeeded", 1)
    wait_for(box, "-n team job/bad", "failed", 1)
    wait_for(box, "-n team pdb/web", "disruptionsAllowed", 1)
    kubectl(box, "-n team delete deployment web --cascade=foreground --timeout=60s")
    assert kubectl(box, "-n team get pods -l app=web -o name") == ""
    kubectl(box, "delete namespace team --timeout=60s")


async def test_the_kubelet_serves_a_hand_made_node(box):
    def create_pod(name):
        spec = pod_spec(cpu="600m", nodeName="by-hand")
        kubectl(box, "create -f -", make("Pod", name, spec=spec))

    create_pod("first")
    kubectl(box, "create -f -", make("Node", "by-hand", status={"capacity": {"cpu": "1"}}))
    wait_for(box, "pod/first", "phase", "Running")
    await box.stop("kubelet")
    create_pod("a-second")
    await box.start("kubelet")
    wait_for(box, "pod/a-second", "reason", "OutOfcpu")

    kubectl(box, """patch pod first --subresource=status -p '{"status":{"phase":"Succeeded"}}'""")
    create_pod("third")
    wait_for(box, "pod/third", "phase", "Running")
    assert kubectl(box, "get pod first -o jsonpath={.status.phase}") == "Succeeded"
    addresses = kubectl(box, "get pod first third -o jsonpath={.items[*].status.podIP}").split()
    assert len(set(addresses)) == 2
    assert all(address.startswith("127.") for address in addresses)
    kubectl(box, "delete pod first a-second third --timeout=20s")


async def test_nats_keeps_its_store_over_a_restart_unless_it_is_wiped(box):
    @asynccontextmanager
    async def bucket():
        async with await Bus.connect(box.service_bus_access("controller"), "test") as bus:
            yield Bucket(bus, "gpuweave-cost")

    async with bucket() as kept:
        await kept.open()
        await kept.write("key", b"value", ABSENT)
    assert await box.stop("nats")
    assert await box.start("nats")
    async with bucket() as kept:
        assert (await kept.get("key")).value == b"value"
    await box.stop("nats", kill=True)
    shutil.rmtree(box.directory / "nats")
    await box.start("nats")
    async with bucket() as wiped:
        await wiped.open()
        assert await wiped.get("key") is None


async def test_a_killed_process_stays_down_until_it_is_started(box):
    async def is_down():
        return not await box.is_running("nats")

    os.kill(box.pid("nats"), signal.SIGKILL)
    await eventually(is_down)
    await asyncio.sleep(0.5)
    assert not await box.is_running("nats")
    assert await box.start("nats")
    os.kill(box.pid("nats"), signal.SIGKILL)
    assert await box.start("nats")
    assert not await box.start("nats")


async def test_a_stale_pid_file_kills_no_stranger(box):
    await box.stop("nats")
    stranger = await asyncio.create_subprocess_exec("sleep", "60")
    (box.directory / "run/nats.pid").write_text(str(stranger.pid))
    was_running = await box.stop("nats", kill=True)
    await box.start("nats")
    stranger.terminate()
    assert (was_running, await stranger.wait()) == (False, -signal.SIGTERM)


async def test_a_failed_start_shows_the_log_and_its_settings_do_not_stick(box):
    await box.stop("kubelet")
    with pytest.raises(GpuweaveError, match=r"(?s)kubelet exited.*GPUWEAVE_LOG_LEVEL='loud'"):
        await box.start("kubelet", {"GPUWEAVE_LOG_LEVEL": "loud"})
    assert await box.start("kubelet")


async def test_an_unknown_name_lists_the_known_ones(box):
    with pytest.raises(GpuweaveError, match=r"no process 'webhook-2'.*etcd, kube-apiserver"):
        await box.stop("webhook-2")


# An API server that has just started denies all until it has read its roles.
@pytest.mark.provokes_denials
async def test_the_cluster_survives_a_restart_of_its_servers(box):
    await box.stop("kube-apiserver")
    await box.stop("etcd", kill=True)
    await box.start("etcd")
    await box.start("kube-apiserver")
    assert kubectl(box, "get node t4-1 -o name") == "node/t4-1\n"


def test_of_the_environment_the_servers_get_only_gos_tuning(box):
    entries = Path(f"/proc/{box.pid('etcd')}/environ").read_text().rstrip("\0").split("\0")
    assert set(entries) == {f"{name}={os.environ[name]}" for name in ("GOGC", "GOMAXPROCS")}

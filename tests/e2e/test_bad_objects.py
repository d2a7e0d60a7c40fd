"""Objects that the API server accepts, but nobody should write, affect only themselves."""

import copy
from contextlib import AsyncExitStack, suppress

import pytest

from gpuweave.sandbox.cluster import ALL
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.kube.client import JSON_PATCH, KubeRefusal, NotFound
from tests.support.builders import container, machine, manifest
from tests.support.world import NOW, eventually

CRDS = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions")
LARGEST = 2**63 - 1
HUGE = {"cpu": "1e60", "memory": str(LARGEST), "ephemeral-storage": "7Ei"}
CARD = {"uuid": "GPU-n1-0", "index": 1023, "model": "\x00 (", "vramMiB": 1, "tflops": 0.001}
VAST = {**CARD, "uuid": "vast", "vramMiB": 16 << 20, "tflops": 1e6, "numa": LARGEST, "link": -1}
NONSENSE = [{"key": "", "operator": "In"}, {"key": "a b", "operator": "Exists", "values": ["\n"]}]
ODD_TERM = {"matchExpressions": [{"key": "n", "operator": "Gt", "values": ["9" * 60]}]}
SPREAD = {"maxSkew": 2**31 - 1, "topologyKey": "n", "whenUnsatisfiable": "DoNotSchedule"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def ours(title, name, spec, namespace=""):
    path = Kind(names.API_VERSION, f"{title.lower()}s".replace("sss", "sses")).path(namespace)
    return path, {
        "apiVersion": names.API_VERSION,
        "kind": title,
        "metadata": {"name": name},
        "spec": spec,
    }


def pod(name, wants=None, **spec):
    return PODS.path("default"), manifest(name, wants, **spec)


def node(name, **allocatable):
    metadata = {"name": name, "labels": {"odd": "yes", "n": "9" * 63}}
    return NODES.path(), {"metadata": metadata, "status": {"allocatable": allocatable}}


ABSURD = [
    node("vast", **HUGE, pods=str(LARGEST)),
    node("empty", cpu="0", memory="0", pods="0"),
    ours("GPUNode", "vast", {"gpus": [VAST, {**CARD, "uuid": "tiny"}]}),
    ours("GPUNode", "zz-twin", {"gpus": [CARD]}),
    node("zz-twin", cpu="1n", memory="1m"),
    ours("GPUPool", "nonsense", {"nodeSelector": {"matchExpressions": NONSENSE}}),
    ours(
        "GPUPool",
        "odd",
        {
            "nodeSelector": {"matchLabels": {"odd": "yes"}},
            "oversubscription": {"vramPercent": 1000, "tflopsPercent": 1000},
            "schedulingConfigTemplate": "../" * 1000,
            "pricing": {"perCardHour": "999999999.999999"},
            "provisioning": {"nodeClasses": ["../none"], "maxNodes": 100_000},
        },
    ),
    ours(
        "GPUResourceQuota",
        "vast",
        {"total": {"vram": "999999999Pi", "gpus": 10**9, "pods": LARGEST}},
        "default",
    ),
    ours("WorkloadProfile", "odd", {"share": -LARGEST, "gpuCount": "9" * 5000}, "default"),
    ours(
        "EGPU",
        "odd",
        {
            "nodeName": "vast",
            "gpu": [LARGEST, -1, "²", "9" * 5000],
            "resources": {"capacity": {"QGPUCore": 10**9, "QGPUMemory": "0.000001"}},
        },
        "default",
    ),
    ours(
        "EGPU",
        "vast",
        {"nodeName": "vast", "gpu": ["vast"], "resources": {"capacity": {"QGPUMemory": 10**9}}},
        "default",
    ),
    ours("GPUWorkload", "odd", {"template": {"spec": {"containers": 1e308}}}, "default"),
    ours("GPUConnection", "odd", {"workload": "none"}, "default"),
    pod("foreign", nodeName="vast", containers=[container(name, **HUGE) for name in "abc"]),
    pod("huge", {"share": 1}, containers=[container(f"c{n}", **HUGE) for n in range(300)]),
    pod("many", {"vram-request": "16384Gi", "gpu-count": 64}, priorityClassName="top"),
    pod("tiny", {"vram-request": "1Mi", "gpupool": "odd"}),
    pod("gang", {"share": 1, "gang": "\n/" * 20, "gang-size": 4096}),
    pod(
        "picky",
        {"share": 1},
        affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ODD_TERM, {}]}}},
        topologySpreadConstraints=[{**SPREAD, "minDomains": 2**31 - 1}],
    ),
]


@pytest.fixture
async def create(world):
    """Afterwards, no service may have stopped or failed on anything."""
    logs = {name: world.sandbox.log(name) for name in ALL if world.sandbox.log(name).exists()}
    before = {name: log.stat().st_size for name, log in logs.items()}

    async def remove(path):
        with suppress(NotFound):
            await world.kube.delete(path, NOW)

    async def create(path, item):
        await world.kube.create(path, item)
        made.push_async_callback(remove, f"{path}/{item['metadata']['name']}")

    async with AsyncExitStack() as made:
        yield create
    for name, log in logs.items():
        assert "Traceback" not in log.read_bytes()[before[name] :].decode(), name
        assert await world.sandbox.is_running(name), name


async def test_absurd_objects_stop_nothing(world, create):
    await world.add_nodes(machine())
    for path, item in ABSURD:
        await create(path, item)

    for name in ("huge", "many", "gang", "picky"):
        await world.waiting(name)
    good = await world.run("good", {"share": "0.5"}, nodeSelector={"kubernetes.io/hostname": "n1"})

    assert good["spec"]["nodeName"] == "n1"
    for subject in ("gpu.usage", "quota.get", "cost.get", "nodes.list"):
        assert await world.ask(subject)
    assert (await world.ask("gpu.explain", {"pod": "huge"}))["state"] == "waiting"


async def test_a_quota_that_cannot_be_read_allows_nothing_new(world, create):
    """As when the CRD is of a later version than the services."""
    await world.add_nodes(machine())
    await world.run("before", {"share": "0.25"})
    crd = CRDS.path(name="gpuresourcequotas.gpuweave.io")
    versions = (await world.get(crd))["spec"]["versions"]
    later = copy.deepcopy(versions)
    spec = later[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["total"]["properties"]["pods"] = {"type": "string"}

    async def define(versions):
        steps = [{"op": "replace", "path": "/spec/versions", "value": versions}]
        await world.kube.patch(crd, steps, JSON_PATCH)

    async def is_accepted():
        with suppress(KubeRefusal):
            await create(*ours("GPUResourceQuota", "q", {"total": {"pods": "two"}}, "default"))
            return True

    async def is_in_force():
        reply = await world.ask("gpu.explain", {"request": {"share": "0.25"}})
        return "GPUResourceQuota q" in reply["summary"]

    await define(later)
    try:
        await eventually(is_accepted)
        await eventually(is_in_force)
        await world.create("after", {"share": "0.25"})
        await world.waiting("after", "GPUResourceQuota q")
        assert await world.ask(
            "gpu.allocate", {"id": "a", "namespace": "other", "request": {"share": "0.25"}}
        )
        await world.kube.delete(GPU_QUOTAS.path("default", "q"))
    finally:
        await define(versions)
    await world.bound("after")

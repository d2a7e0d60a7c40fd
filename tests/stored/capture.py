"""Fills a sandbox through the public interface, and saves all that gpuweave then stores.

At a release, add a file and leave the older ones as they are:

    python -m tests.stored.capture tests/stored/captured/VERSION.json
"""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import yaml

from gpuweave.sandbox.cluster import running_sandbox
from gpuweave.sandbox.probes import wait_for_service
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import NAMESPACES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.client import Kube, KubeRefusal
from tests.stored.contents import BUCKETS, KINDS, REPLICA_SETS, answers, stored_values
from tests.support.builders import A100, container, machine
from tests.support.cloud import ONE, QUICK, Cloud
from tests.support.holds import REJECTED_LATER, holding_pod, some_owner, submit
from tests.support.workloads import Team, template
from tests.support.world import World, eventually

EXAMPLES = Path(__file__).parents[2] / "examples/dialects"
LEASED = {"leaseSeconds": 3600}
VISION = {
    "nodeSelector": {"matchLabels": {"team": "vision"}},
    "schedulingConfigTemplate": "apart",
    "oversubscription": {"vramPercent": 100, "tflopsPercent": 150},
}
RESOURCES = {
    ("SchedulingConfigTemplate", "", "apart"): {"policy": "spread"},
    ("GPUCluster", "", "main"): {
        "pools": [{"name": "default"}, {"name": "vision", "spec": VISION}]
    },
    ("WorkloadProfile", "default", "small"): {"vramRequest": "8Gi", "gpuModel": "A100"},
    ("GPUResourceQuota", "default", "team"): {
        "total": {"vram": "900Gi", "tflops": "6000", "gpus": "12.5", "pods": 40},
        "single": {"vram": "160Gi", "tflops": "900", "gpuCount": 2},
        "defaults": {"vram": "8Gi"},
        "alertThresholdPercent": 90,
    },
    ("EGPU", "default", "research"): {
        "nodeName": "n1",
        "gpu": ["0"],
        "resources": {"capacity": {"QGPUCore": "50", "QGPUMemory": "40"}},
    },
    ("GPUWorkload", "default", "w"): {"replicas": 1, "template": template("0.25")},
}


async def fill(world):
    kube = world.kube
    enrolled = {"metadata": {"labels": {"gpuweave.io/enabled": "true"}}}
    await kube.patch(NAMESPACES.path(name="default"), enrolled)
    await world.add_nodes(machine("n1", 8, A100), machine("n.2", 2, labels={"team": "vision"}))
    for (kind, namespace, name), spec in RESOURCES.items():
        item = {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}}
        await kube.create(KINDS[kind][0].path(namespace), item | {"spec": spec})
    cloud = Cloud(world)
    await cloud.sell(ONE)
    await cloud.pool()
    await world.create("bought-for", {"share": "0.5", "gpupool": "burst"})
    await world.bound("bought-for", 60)

    for example in sorted(EXAMPLES.glob("*.yaml")):
        await submit(world, yaml.safe_load(example.read_text()))
        await world.bound(example.stem)
    await world.run("profiled", {"workload-profile": "small"})
    await world.run("drawing", {"egpu": "research", "vram-request": "4Gi"})
    await world.run("in-a-pool", {"share": "0.25", "gpupool": "vision"})
    for member in ("gang-0", "gang-1"):
        await world.create(member, {"share": "0.25", "gang": "job", "gang-size": 2})
    await world.create("client", {"workload": "w"})
    await world.create("admitted", {"share": "0.5"}, nodeSelector={"arrives": "later"})

    labels = {"app": "web"}
    spec = {"metadata": {"labels": labels}, "spec": {"containers": [container()]}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": spec}
    web = await kube.create(
        REPLICA_SETS.path("default"), {"metadata": {"name": "web"}, "spec": spec}
    )
    owner = some_owner(uid=json.loads(web)["metadata"]["uid"])
    await submit(world, holding_pod("slot-and-port", owner=owner, replicas=5, port=True))
    await world.bound("slot-and-port")
    with suppress(KubeRefusal):
        never_stored = holding_pod("x", owner=owner, replicas=5, port=True, **REJECTED_LATER)
        await submit(world, never_stored)

    await world.ask("gpu.allocate", LEASED | {"id": "job 1", "request": {"vram": "10Gi"}})
    await world.ask("gpu.allocate", LEASED | {"id": "whole", "request": {"share": "1"}})
    await world.ask("gpu.allocate", LEASED | {"id": "fast", "request": {"tflops": "20"}})
    await world.ask("ports.allocate", LEASED | {"id": "anywhere"})
    await world.ask("ports.allocate", LEASED | {"id": "here", "node": "n1"})
    await world.ask("counter.increase", LEASED | {"id": "c", "owner": owner["uid"], "replicas": 5})
    await world.ask("gpu.close", LEASED | {"node": "n.2"})

    team = Team(SimpleNamespace(kube=kube, namespace="default", path=partial(PODS.path, "default")))
    await team.set_ready(await world.bound((await team.workers(1))[0]["metadata"]["name"]))
    await team.connection("client")
    # A crash leaves its mark on the pod that waits.
    await world.restart("gpu-allocator", kill=True)
    await wait_for_service(world.sandbox.bus_access, "controller")
    await eventually(lambda: stored_values(world, "gpuweave-cost"), 30)
    await asyncio.sleep(10)  # For what is written behind.


async def contents(world):
    objects = []
    for title, (kind, _) in KINDS.items():
        for item in (await world.get(kind.path()))["items"]:
            item["metadata"].pop("managedFields", None)
            objects.append({"apiVersion": kind.api_version, "kind": title} | item)
    buckets = {
        name: {key: value.decode() for key, value in (await stored_values(world, name)).items()}
        for name in BUCKETS
    }
    return {
        "capturedAt": time.time(),
        "buckets": buckets,
        "objects": objects,
        "answers": await answers(world),
    }


async def capture(directory):
    environ = QUICK | {"GPUWEAVE_ADMISSION_SECONDS": "3600"}
    async with (
        running_sandbox(directory, bare=True, environ=environ) as sandbox,
        await Kube.connect(sandbox.kubeconfig) as kube,
        await Bus.connect(sandbox.bus_access, "capture") as bus,
    ):
        world = World(sandbox, kube, bus)
        await fill(world)
        return await contents(world)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        captured = asyncio.run(capture(Path(folder)))
    Path(sys.argv[1]).write_text(json.dumps(captured, indent=1) + "\n")

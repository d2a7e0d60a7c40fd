"""Sharing a cluster with a device plugin, a DRA driver and the autoscalers."""

import asyncio
import os
import signal
import sys

import pytest

from gpuweave.cli.handover import PLUGIN, PLUGIN_WAS
from gpuweave.sandbox.install import apply
from gpuweave.services.gpu_allocator.node_marks import MARKS, OUR_MARKS
from gpuweave.shared.api import names
from gpuweave.shared.api.egpu import EGPUS
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.node import DRA_DRIVER, MANAGED, NODES, RELEASED, RESOURCE_CLAIMS
from gpuweave.shared.bus.errors import BusError
from tests.support.builders import machine
from tests.support.world import eventually

HALF = {"share": "0.5"}
N1 = NODES.path(name="n1")
CLAIM = {"id": "job", "request": {"vram": "1Gi"}}


async def metadata(world):
    return {"annotations": {}, **(await world.get(N1))["metadata"]}


async def labels(world):
    found = (await metadata(world))["labels"]
    return found.get(MANAGED), found.get(PLUGIN)


async def advertise(world, count, resource=names.NATIVE_GPU):
    await world.kube.patch(f"{N1}/status", {"status": {"allocatable": {resource: str(count)}}})


async def refuses(world, saying):
    async def check():
        return saying in (await world.ask("gpu.explain", {"request": HALF}))["summary"]

    await eventually(check)


@pytest.fixture
async def plugins_node(world):
    """n1 as the GPU Operator leaves it."""
    await world.add_nodes(machine())
    await advertise(world, 1)
    await world.kube.patch(N1, {"metadata": {"labels": {MANAGED: None, PLUGIN: "true"}}})
    await refuses(world, "device plugin")


async def test_adopt_waits_for_the_plugin_and_its_pods(world, plugins_node):
    native = {"name": "main", "image": "model", "resources": {"limits": {names.NATIVE_GPU: 1}}}
    await world.create("native", nodeName="n1", containers=[native])
    await world.create("ours", HALF)

    late = await world.cli("node", "adopt", "n1", "--timeout", "0")

    assert late.status == 1
    assert "the device plugin to stop advertising nvidia.com/gpu: keep its" in late.stderr
    assert "pod default/native: let them end" in late.stderr
    assert await labels(world) == ("true", "false")

    again = asyncio.create_task(world.cli("node", "adopt", "n1"))
    await advertise(world, 0)
    await world.waiting("ours", "a pod holds a card as nvidia.com/gpu")
    assert await world.leaving_now() == set()
    await world.set_phase("native", "Succeeded")

    assert (await again)[:2] == (0, "n1 is adopted.\n")
    await world.bound("ours")
    assert (await metadata(world))["annotations"][PLUGIN_WAS] == "true"


async def test_release_closes_the_node_and_starts_the_plugin_last(world, plugins_node):
    await advertise(world, 0)
    await world.cli("node", "adopt", "n1")
    await world.run("a", HALF)
    await world.ask("gpu.allocate", CLAIM)

    begun = await world.cli("node", "release", "n1", "--no-wait")

    assert begun.status == 0
    assert "Not finished" in begun.stderr
    assert await labels(world) == ("false", "false")
    await world.restart("gpu-allocator")
    await world.create("b", {"vram-request": "1Gi"})
    await world.waiting("b", RELEASED)
    await world.delete("a")
    await world.granted_mib(1024)
    late = await world.cli("node", "release", "n1", "--timeout", "0")
    assert "the holders of its cards: claim default/job:" in late.stderr
    assert await labels(world) == ("false", "false")

    await world.ask("gpu.release", {"id": "job"})
    done = await world.cli("node", "release", "n1")

    assert done[:2] == (0, "n1 is released.\n")
    assert await labels(world) == ("false", "true")
    assert PLUGIN_WAS not in (await metadata(world))["annotations"]
    with pytest.raises(BusError, match="it is released"):
        await world.ask("gpu.allocate", CLAIM)


async def test_an_interrupted_release_stays_closed_and_adopt_calls_it_off(world):
    await world.add_nodes(machine())
    await world.run("a", HALF)
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "gpuweave", "node", "release", "n1"),
        env={**os.environ, **world.sandbox.environ},
        stderr=asyncio.subprocess.PIPE,
    )
    await command.stderr.readuntil(b"pod default/a.\n")

    command.send_signal(signal.SIGINT)

    assert (await command.communicate())[1].startswith(b"Stopped.")
    assert command.returncode == 130
    await world.create("b", HALF)
    await world.waiting("b", RELEASED)
    await world.cli("node", "adopt", "n1")
    await world.bound("b")


async def test_release_waits_for_an_egpu(world):
    spec = {"nodeName": "n1", "gpu": [0], "resources": {"capacity": {"QGPUMemory": 4}}}
    kept = {"name": "kept", "namespace": "default"}
    egpu = {"apiVersion": names.API_VERSION, "kind": "EGPU", "metadata": kept, "spec": spec}
    await world.add_nodes(machine())
    await apply(world.kube, EGPUS, egpu)
    try:
        await world.granted_mib(4096)

        late = await world.cli("node", "release", "n1", "--timeout", "1")

        assert "the holders of its cards: egpu default/kept:" in late.stderr
        await world.create("a", {"vram-request": "1Gi", "egpu": "kept"})
        await world.waiting("a")
    finally:
        await world.kube.delete(EGPUS.path("default"))


async def test_release_without_the_allocator_must_be_told_to_ignore_claims(world):
    await world.add_nodes(machine())
    await world.run("a", HALF)

    refused = await world.cli("node", "release", "n1", NATS_URL="")
    untouched = await labels(world)
    waiting = await world.cli("node", "release", "n1", "--ignore-claims", "--no-wait", NATS_URL="")

    assert (refused.status, untouched) == (1, ("true", None))
    assert "--ignore-claims" in refused.stderr
    assert "Waiting for the holders of its cards: pod default/a." in waiting.stderr


async def test_adopt_names_what_is_missing(world):
    await world.add_nodes(machine())
    await world.kube.delete(GPU_NODES.path())

    adopted = await world.cli("node", "adopt", "node/n1")
    unknown = await world.cli("node", "adopt", "n2")

    assert adopted.status == 0
    assert "No GPUNode lists its cards" in adopted.stderr
    assert unknown.status == 1
    assert unknown.stderr.startswith("gpuweave: there is no node n2")


@pytest.mark.parametrize("resource", ["nvidia.com/gpu.shared", "nvidia.com/mig-1g.10gb"])
async def test_cards_that_the_plugin_offers_under_another_name_are_not_ours(world, resource):
    await world.add_nodes(machine())

    await advertise(world, 4, resource)

    await refuses(world, f"a device plugin advertises {resource}")


async def test_a_resource_claim_keeps_the_cards_after_its_driver_has_gone(world):
    path = RESOURCE_CLAIMS.path("default", "training")
    request = {"name": "gpu", "exactly": {"deviceClassName": DRA_DRIVER}}
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    result = {"request": "gpu", "driver": DRA_DRIVER, "pool": "cards", "device": "gpu-0"}
    allocation = {
        "devices": {"results": [result]},
        "nodeSelector": {"nodeSelectorTerms": [on_node]},
    }
    await world.add_nodes(machine())
    await world.kube.create(
        RESOURCE_CLAIMS.path("default"),
        {"metadata": {"name": "training"}, "spec": {"devices": {"requests": [request]}}},
    )
    try:
        await world.kube.patch(f"{path}/status", {"status": {"allocation": allocation}})
        await refuses(world, "the ResourceClaim default/training holds a card")
        await world.create("a", HALF)
        adopting = await world.cli("node", "adopt", "n1", "--no-wait")
        assert "ResourceClaim default/training" in adopting.stderr
        await world.waiting("a", "ResourceClaim")

        await world.kube.patch(f"{path}/status", {"status": {"allocation": None}})

        await world.bound("a")
    finally:
        await world.kube.delete(path)


async def test_a_node_with_only_a_claim_is_marked_for_the_autoscalers(world):
    await world.add_nodes(machine())
    await world.ask("gpu.allocate", CLAIM)

    async def is_marked():
        expected = {**dict.fromkeys(MARKS, "true"), OUR_MARKS: ",".join(MARKS)}
        return (await metadata(world))["annotations"] == expected

    await eventually(is_marked)

    await world.sandbox.stop("gpu-allocator")
    await world.kube.patch(N1, {"metadata": {"annotations": {MARKS[0]: None}}})
    await world.restart("gpu-allocator")
    await eventually(is_marked)

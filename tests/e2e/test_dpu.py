"""dpu-selector, with small CRDs that stand in for DPF's."""

import asyncio
from contextlib import suppress

import pytest

from gpuweave.sandbox.install import apply
from gpuweave.services.dpu_selector.rules import label_value
from gpuweave.shared.api import names
from gpuweave.shared.api.dpu import DPF_VERSION, DPU_NODES, DPUS
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.node import NODES
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.client import Kube, KubeRefusal, NotFound
from tests.support.builders import machine
from tests.support.world import eventually

CRDS = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions")
GROUP, VERSION = DPF_VERSION.split("/")
KINDS = {DPUS: "DPU", DPU_NODES: "DPUNode"}


def crd(kind):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": VERSION, "served": True, "storage": True}
    return {
        "apiVersion": CRDS.api_version,
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"plural": kind.plural, "kind": KINDS[kind]},
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        },
    }


async def answer(world, subject, body=None):
    try:
        return await world.ask(subject, body)
    except BusError as error:
        return {"code": error.code, "message": str(error)}


async def put(world, kind, name, **fields):
    item = {"apiVersion": DPF_VERSION, "kind": KINDS[kind], **fields}

    async def applied():
        with suppress(NotFound):
            await apply(
                world.kube, kind, {**item, "metadata": {"name": name, "namespace": "default"}}
            )
            return True

    await eventually(applied)


async def put_dpu(world, name, host, phase="Ready"):
    await put(world, DPUS, name, spec={"dpuNodeName": host}, status={"phase": phase})


async def labelled(world, node, value):
    async def check():
        metadata = (await world.get(NODES.path(name=node)))["metadata"]
        assert metadata["labels"].get(names.DPU) == value
        return metadata["resourceVersion"]

    return await eventually(check)


@pytest.fixture
async def dpf(world):
    """The DPUNodes h1 and h2, which are the Nodes n1 and n2."""
    for kind in KINDS:
        await apply(world.kube, CRDS, crd(kind))
    for number in "12":
        await put(world, DPU_NODES, f"h{number}", status={"kubeNodeRef": f"n{number}"})
    yield
    for kind in KINDS:
        with suppress(NotFound):
            await world.kube.delete(kind.path("default"))


async def test_a_nodes_label_follows_its_ready_dpu(world, dpf):
    await world.add_nodes(machine("n1"))
    await put_dpu(world, "a", "h1")
    await labelled(world, "n1", "a")

    await put_dpu(world, "b", "h1")
    await put_dpu(world, "a", "h1", "Rebooting")
    await labelled(world, "n1", "b")

    await world.kube.delete(DPUS.path("default", "b"))
    await labelled(world, "n1", None)

    long_name = "a-very.long-name." * 10 + "z"
    await put_dpu(world, long_name, "h2")
    await world.add_nodes(machine("n2"))
    await labelled(world, "n2", label_value(long_name))

    await world.kube.delete(DPU_NODES.path("default", "h2"))
    await labelled(world, "n2", None)


async def test_edits_are_undone_and_a_new_leader_writes_only_what_differs(world, dpf):
    await world.add_nodes(machine("n1"), machine("n2"))
    await put_dpu(world, "a", "h1")
    await labelled(world, "n1", "a")
    await world.kube.patch(NODES.path(name="n1"), {"metadata": {"labels": {names.DPU: None}}})
    version = await labelled(world, "n1", "a")

    await world.sandbox.stop("dpu-selector")
    await world.kube.patch(NODES.path(name="n2"), {"metadata": {"labels": {names.DPU: "stale"}}})
    await world.sandbox.start("dpu-selector")

    await labelled(world, "n2", None)
    assert await labelled(world, "n1", "a") == version


async def test_get_and_list_on_the_bus(world, dpf):
    await put_dpu(world, "a", "h1")
    await put_dpu(world, "b", "h1", "OS Installing")

    async def both():
        return len((await answer(world, "dpu.list", {"node": "n1"})).get("items", ())) == 2

    await eventually(both)
    several = await answer(world, "dpu.get", {"dpuNode": "h1"})
    ready = await world.cli("request", "dpu.get", '{"node": "n1", "select": "ready"}')

    assert several["code"] == "conflict"
    assert "default/a (Ready), default/b (OS Installing)" in several["message"]
    assert '"name": "a", "namespace": "default", "dpuNode": "h1", "node": "n1"' in ready.stdout


async def test_a_pod_that_needs_a_dpu_waits_for_one_and_is_told_which(world, dpf):
    await world.add_nodes(machine("n1"), machine("n2"))
    await put_dpu(world, "a", "h1", "Pending")
    await world.create("p", {"share": "0.5", "dpu": "required"})
    await world.waiting("p", "DPU")

    await put_dpu(world, "b", "h2")

    pod = await world.bound("p")
    annotations = pod["metadata"]["annotations"]
    (variable,) = (
        v for v in pod["spec"]["containers"][0]["env"] if v["name"] == names.DPU_VARIABLE
    )
    source = variable["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1]
    assert pod["spec"]["nodeName"] == "n2"
    assert annotations["gpuweave.io/dpu-name"] == annotations[source] == "b"


async def test_without_dpf_it_stays_healthy_and_says_so(world, dpf):
    await world.add_nodes(machine("n1"))
    await put_dpu(world, "a", "h1")
    await labelled(world, "n1", "a")

    await asyncio.gather(
        *(world.kube.delete(CRDS.path(name=f"{kind.plural}.{GROUP}")) for kind in KINDS)
    )

    async def says_so():
        return "DPF is not installed" in (await answer(world, "dpu.list")).get("message", "")

    await eventually(says_so)
    await labelled(world, "n1", None)
    assert await world.sandbox.is_running("dpu-selector")


FORBIDDEN = {
    "a label": {"metadata": {"labels": {"gpuweave.io/managed": None}}},
    "an annotation": {"metadata": {"annotations": {"note": "x"}}},
    "the spec": {"spec": {"unschedulable": True}},
}


@pytest.mark.parametrize("service", ["dpu-selector", "gpu-allocator"])
async def test_a_service_can_change_nothing_else_on_a_node(world, service):
    await world.add_nodes(machine("n1"))
    async with await Kube.connect(world.sandbox.service_kubeconfig(service)) as kube:
        for patch in FORBIDDEN.values():
            with pytest.raises(KubeRefusal, match="may change only its own"):
                await kube.patch(NODES.path(name="n1"), patch)

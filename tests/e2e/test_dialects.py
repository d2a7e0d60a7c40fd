"""Manifests written for other systems, from admission to the grant."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from gpuweave.shared.api import names
from gpuweave.shared.api.meta import NAMESPACES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Conflict, KubeRefusal
from gpuweave.shared.placement.machine import CardKind
from tests.services.webhook.manifests import Pods, manifest
from tests.shared.requests.pods import FUSED, GPU, GPUMEM, asking, owned_by, pod_asking
from tests.support.builders import A100, GIB, T4, machine
from tests.support.world import eventually, grant

EXAMPLES = Path(__file__).parents[2] / "examples" / "dialects"
# MiB and thousandths of compute on each card, if they are T4s.
GRANTS = {
    "elastic-gpu": [(256, 0)],
    "gpuweave": [(4096, 250)],
    "hami": [(3000, 300), (3000, 300)],
    "kai": [(8192, 0)],
    "plain": [(16384, 1000)],
    "qgpu": [(5120, 300)],
    "tensor-fusion": [(4096, 200)],
}


@pytest.fixture
async def pods(world):
    """An enrolled namespace, in which `world` then works."""
    world.namespace = "dialects"
    metadata = {"name": world.namespace, "labels": {"gpuweave.io/enabled": "true"}}
    with suppress(Conflict):
        await world.kube.create(NAMESPACES.path(), {"metadata": metadata})
    pods = Pods(world.kube, world.namespace)

    async def is_enrolled():
        pod = await pods.create(pod_asking({GPU: 1}), dry_run=True)
        return pod["spec"]["schedulerName"] == names.SCHEDULER

    await eventually(is_enrolled)
    return pods


async def run(world, pod):
    await world.kube.create(PODS.path(world.namespace), pod)
    return await world.bound(pod["metadata"]["name"])


def amounts(pod):
    return [(part["vramMiB"], part["computeMilli"]) for part in grant(pod)]


def examples():
    return {path.stem: yaml.safe_load(path.read_text()) for path in EXAMPLES.glob("*.yaml")}


async def test_every_example_gets_what_its_comment_says(world, pods):
    await world.add_nodes(machine(cards=8))
    granted = {}
    for name, example in examples().items():
        await pods.create(example)
        assert pods.warnings == ""
        pod = await world.bound(name)
        granted[name] = amounts(pod)
        assert pod["spec"]["containers"][0]["resources"]["limits"].keys() == {names.MARKER_RESOURCE}
    assert granted == GRANTS


async def test_a_saved_copy_gets_the_same_again_even_where_nobody_is_enrolled(world, pods):
    await world.add_nodes(machine(cards=16))
    saved = {name: await run(world, example) for name, example in examples().items()}
    world.namespace = "default"
    for name, pod in saved.items():
        kept = {key: pod["metadata"].get(key, {}) for key in ("name", "labels", "annotations")}
        stored = kept["annotations"][names.REQUEST]
        kept["annotations"] |= {names.REQUEST: json.dumps({"shareMilli": 1000, "count": 8})}
        copy = await run(world, pod | {"metadata": kept})
        assert copy["metadata"]["annotations"][names.REQUEST] == stored
        assert amounts(copy) == GRANTS[name]
        assert copy["spec"]["containers"] == pod["spec"]["containers"]


async def test_init_containers_are_charged_their_peak(world, pods):
    await world.add_nodes(machine())
    first = [asking({GPU: 1, GPUMEM: 10 * GIB}, name) for name in "ijk"]

    pod = await run(world, pod_asking({GPU: 1, GPUMEM: 4 * GIB}, initContainers=first))

    [part] = grant(pod)
    assert (part["vramMiB"], set(part["containers"])) == (10 * GIB, {"main", *"ijk"})
    await world.granted_mib(10 * GIB)


@pytest.mark.parametrize("order", [("large", "small"), ("small", "large")], ids="-".join)
async def test_each_container_is_charged_on_the_card_that_it_got(world, pods, order):
    await world.add_nodes(machine(cards=2, kind=CardKind("Tesla T4", 10 * GIB, 65_000)))
    sizes = {"large": 10 * GIB, "small": GIB}
    containers = [asking({GPU: 1, GPUMEM: sizes[name]}, name) for name in order]

    pod = await run(world, manifest(containers=containers))

    parts = {part["containers"][0]: part for part in grant(pod)}
    assert {name: part["vramMiB"] for name, part in parts.items()} == sizes
    assert parts["large"]["uuid"] != parts["small"]["uuid"]
    for name, part in parts.items():
        devices = names.env_annotation(name, "NVIDIA_VISIBLE_DEVICES")
        assert pod["metadata"]["annotations"][devices].endswith(f"={part['uuid']}")
    # Only the card with the small container has 9 GiB left.
    rest = await world.run("rest", {"vram-request": "9Gi"})
    assert grant(rest)[0]["uuid"] == parts["small"]["uuid"]


async def test_filters_pick_the_card(world, pods):
    await world.add_nodes(machine(cards=[T4, A100, CardKind("NVIDIA A10", 24 * GIB, 125_000), T4]))
    hami = [
        ({"nvidia.com/use-gputype": "a100"}, 1),
        ({"nvidia.com/use-gputype": "A10", "nvidia.com/nouse-gputype": "A100"}, 2),
        ({"nvidia.com/use-gpuuuid": "GPU-other, GPU-n1-3"}, 3),
        ({"nvidia.com/use-gputype": "T4", "nvidia.com/nouse-gpuuuid": "GPU-n1-3"}, 0),
    ]
    cases = [(pod_asking({GPUMEM: 100}, annotations=filters), card) for filters, card in hami]
    for key, value, card in [("gpu-model", "NVIDIA A10", 2), ("gpu-indices", "1", 1)]:
        annotations = {"tensor-fusion.ai/vram-request": "1Gi", f"tensor-fusion.ai/{key}": value}
        cases.append((manifest(annotations=annotations, labels=FUSED), card))
    for number, (pod, card) in enumerate(cases):
        pod["metadata"]["name"] = f"p{number}"
        assert [part["uuid"] for part in grant(await run(world, pod))] == [f"GPU-n1-{card}"]

    await pods.create(pod_asking({GPU: 1}, annotations={"nvidia.com/use-gpuuuid": "GPU-other"}))
    await world.waiting("pod")


async def test_a_key_that_cannot_be_honoured_warns_or_refuses(pods):
    await pods.create(pod_asking({GPU: 1, "nvidia.com/priority": 1}), dry_run=True)
    assert "nvidia.com/priority: '1' is ignored" in pods.warnings

    mig = pod_asking({GPU: 1}, annotations={"nvidia.com/vgpu-mode": "mig"})
    with pytest.raises(KubeRefusal, match="vgpu-mode: 'mig' cannot be served"):
        await pods.create(mig, dry_run=True)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"schedulerName": "volcano"}, id="another-scheduler"),
        pytest.param({"labels": {"kueue.x-k8s.io/queue-name": "team"}}, id="kueue"),
        pytest.param({"labels": {"hami.io/webhook": "ignore"}}, id="opt-out"),
    ],
)
async def test_some_pods_keep_their_native_request(pods, options):
    pod = await pods.create(pod_asking({GPU: 1}, **options), dry_run=True)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {GPU: "1"}
    assert pod["spec"]["schedulerName"] != names.SCHEDULER


async def test_the_pod_of_a_queued_job_is_converted(pods):
    queued = pod_asking({GPU: 1}, labels={"kueue.x-k8s.io/queue-name": "team"})
    pod = await pods.create(owned_by("Job", queued), dry_run=True)
    assert pod["spec"]["schedulerName"] == names.SCHEDULER

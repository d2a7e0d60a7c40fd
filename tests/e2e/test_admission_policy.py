"""Who may write what on a pod, as the chart's policies decide it in the real API server."""

import asyncio
import json

import msgspec
import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.kube.client import STRATEGIC_PATCH, Kube, KubeRefusal
from gpuweave.shared.placement.holder import bound_holder
from tests.services.webhook.manifests import (
    PRIVILEGED,
    VOID,
    container,
    gpu_pod,
    manifest,
    own_namespace,
)

DEVICES = names.env_annotation("main", "NVIDIA_VISIBLE_DEVICES")
GRANT = {
    names.ALLOCATION: '[{"uuid":"GPU-1","vramMiB":4096,"computeMilli":0,"containers":["main"]}]',
    DEVICES: "runtime.nvidia.com/gpu=GPU-1",
}
NOWHERE = {"no": "node"}


@pytest.fixture
async def pods(kube):
    async with own_namespace(kube) as pods:
        yield pods


@pytest.fixture
async def allocator(sandbox):
    async with await Kube.connect(sandbox.service_kubeconfig("gpu-allocator")) as kube:
        yield kube


@pytest.fixture
async def bound(pods, allocator):
    """The namespace, with a pod of ours that holds a grant."""
    await pods.create(gpu_pod(nodeSelector=NOWHERE))
    await allocator.create(pods.path("pod", "binding"), binding(GRANT))
    return pods


def binding(annotations):
    return {"metadata": {"name": "pod", "annotations": annotations}, "target": {"name": "absent"}}


async def annotate(pods, annotations, subresource="", kube=None):
    patch = {"metadata": {"annotations": annotations}}
    await (kube or pods.kube).patch(pods.path("pod", subresource), patch)


async def add_ephemeral(pods, debugger):
    patch = {"spec": {"ephemeralContainers": [debugger]}}
    await pods.kube.patch(pods.path("pod", "ephemeralcontainers"), patch, STRATEGIC_PATCH)


@pytest.mark.parametrize("subresource", ["", "status"], ids=["pod", "status"])
@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        pytest.param({names.ALLOCATION: "[]"}, "only gpu-allocator", id="edit-grant"),
        pytest.param({names.ALLOCATION: None}, "only gpu-allocator", id="drop-grant"),
        pytest.param(None, "only gpu-allocator", id="drop-all"),
        pytest.param({DEVICES: "all"}, "only gpu-allocator", id="edit-variable"),
        pytest.param({names.FENCE: "1"}, "only gpu-allocator", id="fence"),
        pytest.param({"gpuweave.io/dpu-name": "d"}, "only gpu-allocator", id="dpu"),
        pytest.param({names.SLOT: "0"}, "rollout slot", id="slot"),
        pytest.param({names.REQUEST: '{"shareMilli":1}'}, "are fixed", id="edit-stored-request"),
        pytest.param({"gpuweave.io/vram-request": "8Gi"}, "are fixed", id="edit-key"),
        pytest.param({"gpuweave.io/vram-request": None}, "are fixed", id="drop-key"),
        pytest.param({"gpuweave.io/gpu-count": "2"}, "are fixed", id="add-key"),
        pytest.param({"cdi.k8s.io/x": "nvidia.com/gpu=all"}, "CDI", id="cdi"),
        pytest.param({"nvidia.cdi.k8s.io/container.main": "x"}, "CDI", id="nvidia-cdi"),
    ],
)
async def test_a_grant_cannot_be_edited(bound, annotations, message, subresource):
    with pytest.raises(KubeRefusal, match=message):
        await annotate(bound, annotations, subresource)


@pytest.mark.parametrize("scheduler", ["gpuweave", "other"])
async def test_no_pod_gives_itself_a_slot_or_a_port(pods, scheduler):
    labels, annotations = {names.TAG_LABEL: "x"}, {names.PORT: "20000"}
    opted_out = labels | {"gpuweave.io/enabled": "false"}
    written = manifest(annotations=annotations, labels=opted_out, nodeSelector=NOWHERE)
    written["spec"]["schedulerName"] = scheduler
    metadata = (await pods.create(written))["metadata"]
    assert names.TAG_LABEL not in metadata["labels"]
    assert names.PORT not in metadata.get("annotations", {})

    for edit in ({"labels": labels}, {"annotations": annotations}):
        with pytest.raises(KubeRefusal, match="rollout slot or a host port"):
            await pods.kube.patch(pods.path("pod"), {"metadata": edit})


async def test_the_allocator_writes_the_fence(pods, allocator):
    await pods.create(gpu_pod(nodeSelector=NOWHERE))
    await annotate(pods, {names.FENCE: "7"}, "status", allocator)
    assert (await pods.get())["metadata"]["annotations"][names.FENCE] == "7"


async def test_another_schedulers_pod_cannot_carry_a_grant(pods):
    opted_out = {"gpuweave.io/enabled": "false"}
    with pytest.raises(KubeRefusal, match="only gpu-allocator"):
        await pods.create(manifest(annotations=GRANT, labels=opted_out))
    await pods.create(manifest())
    with pytest.raises(KubeRefusal, match="only gpu-allocator"):
        await annotate(pods, GRANT)


@pytest.mark.parametrize("key", [*GRANT, names.FENCE, names.REQUEST, names.PORT, "cdi.k8s.io/x"])
async def test_nobody_else_binds_with_a_grant(pods, key):
    await pods.create(gpu_pod(nodeSelector=NOWHERE))
    for path in (pods.path("pod", "binding"), f"/api/v1/namespaces/{pods.namespace}/bindings"):
        with pytest.raises(KubeRefusal, match="only gpu-allocator binds"):
            await pods.kube.create(path, binding({key: "x"}))


async def test_a_pod_bound_by_someone_else_has_no_card_and_is_charged_none(pods):
    await pods.create(gpu_pod(nodeSelector=NOWHERE))
    await pods.kube.create(pods.path("pod", "binding"), binding({"example.io/by": "hand"}))

    pod = msgspec.convert(await pods.get(), Pod)
    assert pod.spec.node_name == "absent"
    assert DEVICES not in pod.metadata.annotations
    assert bound_holder(pod).slices == ()


async def edit_as_usual(pods):
    kube, path = pods.kube, pods.path("pod")
    await kube.patch(path, {"metadata": {"labels": {"a": "b"}, "finalizers": ["example.io/f"]}})
    await annotate(pods, {"example.io/note": "x", "plain": "y"})
    await annotate(pods, {"example.io/note": None}, "status")
    await kube.patch(path, {"spec": {"containers": [container(image="next")]}}, STRATEGIC_PATCH)
    await kube.patch(f"{path}/status", {"status": {"phase": "Running"}})
    await kube.delete(path, {"gracePeriodSeconds": 0})
    await kube.patch(path, {"metadata": {"finalizers": None}})
    assert await kube.find(path, dict) is None


async def test_ordinary_edits_of_our_pods_work(bound):
    await edit_as_usual(bound)


async def test_other_pods_are_free(pods):
    await pods.create(manifest(annotations={"cdi.k8s.io/x": "vendor.com/device=0"}))
    await annotate(pods, {"cdi.k8s.io/x": "vendor.com/device=1"})
    await pods.kube.create(pods.path("pod", "binding"), binding(None))
    await add_ephemeral(pods, container("debugger", securityContext=PRIVILEGED))
    assert "env" not in (await pods.get())["spec"]["ephemeralContainers"][0]
    await edit_as_usual(pods)


async def test_kubectl_debug_works_and_sees_no_card(sandbox, bound):
    for extra in ([], ["--env=NVIDIA_VISIBLE_DEVICES=all"]):
        debug = await asyncio.create_subprocess_exec(
            *("kubectl", "debug", "pod", "--image=example", "--profile=general", *extra),
            f"--namespace={bound.namespace}",
            f"--cache-dir={sandbox.directory / 'kubectl-cache'}",
            env=sandbox.environ,
        )
        assert await debug.wait() == 0
    debuggers = (await bound.get())["spec"]["ephemeralContainers"]
    assert [debugger["env"] for debugger in debuggers] == [[VOID], [VOID]]


async def test_a_privileged_debugger_is_refused(bound):
    with pytest.raises(KubeRefusal, match="sees every card"):
        await add_ephemeral(bound, container("debugger", securityContext=PRIVILEGED))


async def test_a_saved_copy_is_the_same_pod_without_its_grant(bound):
    saved = await bound.get()
    copy = json.loads(json.dumps(saved))
    copy["metadata"] |= {"name": "copy", "resourceVersion": ""}

    admitted = await bound.create(copy, dry_run=True)

    del saved["spec"]["nodeName"]
    assert admitted["spec"] == saved["spec"]
    assert admitted["metadata"]["annotations"] | GRANT == saved["metadata"]["annotations"]
    assert not admitted["metadata"]["annotations"].keys() & GRANT

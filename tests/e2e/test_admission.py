"""Pods through the real API server, the chart's webhook configuration and the webhook."""

import aiohttp
import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.grant import GRANT_VARIABLES
from gpuweave.shared.api.request import GpuRequest, decode_requests
from gpuweave.shared.kube.client import KubeRefusal
from gpuweave.shared.requests.keys import LABEL_KEYS, SERVED_KEYS
from tests.services.webhook.manifests import (
    MARKER,
    PRIVILEGED,
    VOID,
    Pods,
    asking,
    container,
    device_variables,
    from_grant,
    gpu_pod,
    manifest,
    own_namespace,
)


@pytest.fixture
async def pods(kube):
    async with own_namespace(kube) as pods:
        yield pods


async def admit(pods, pod):
    return await pods.create(pod, dry_run=True)


def stored_request(pod):
    return decode_requests(pod["metadata"]["annotations"][names.REQUEST])[0]


async def test_a_pod_that_asks_for_a_share_is_routed_to_us(pods):
    await pods.create(manifest({"share": "25%"}, nodeSelector={"no": "node"}))

    pod = await pods.get()
    assert stored_request(pod) == GpuRequest(share_milli=250, containers=("main",))
    assert pod["spec"]["schedulerName"] == "gpuweave"
    assert pod["spec"]["runtimeClassName"] == "nvidia"
    assert names.NATIVE_GPU in [toleration["key"] for toleration in pod["spec"]["tolerations"]]
    assert pod["spec"]["containers"][0]["env"] == [from_grant("main", v) for v in GRANT_VARIABLES]
    assert names.TRACEPARENT in pod["metadata"]["annotations"]
    assert pods.warnings == ""


@pytest.mark.parametrize(("text", "mib"), [("16Gi", 16384), ("16384Mi", 16384), ("16G", 15259)])
async def test_memory_is_read_in_its_unit(pods, text, mib):
    assert stored_request(await admit(pods, manifest({"vram-request": text}))).vram_mib == mib


@pytest.mark.parametrize("text", ["16384", "500m", "-16Gi", "8Ei"])
async def test_doubtful_memory_is_refused(pods, text):
    with pytest.raises(KubeRefusal, match=rf"gpuweave.io/vram-request: '{text}' .*: write "):
        await admit(pods, manifest({"vram-request": text}))


async def test_a_misspelt_key_reaches_the_webhook(pods):
    with pytest.raises(KubeRefusal, match=r"did you mean gpuweave\.io/share"):
        await admit(pods, manifest({"shrae": "0.5"}))


async def test_the_chart_knows_every_request_key(pods):
    for key in SERVED_KEYS:
        with pytest.raises(KubeRefusal, match=key if key in LABEL_KEYS else "is a label"):
            await admit(pods, manifest(labels={names.PREFIX + key: "1"}))


async def test_fields_that_we_do_not_read_survive(pods):
    main = container(
        env=[{"name": "MODE", "value": "fast"}],
        resizePolicy=[{"resourceName": "cpu", "restartPolicy": "NotRequired"}],
    )
    spec = {"containers": [main], "hostUsers": False, "os": {"name": "linux"}}
    ours = (await admit(pods, gpu_pod(**spec)))["spec"]
    plain = (await admit(pods, manifest(**spec)))["spec"]

    del ours["runtimeClassName"], ours["containers"][0]["env"][: len(GRANT_VARIABLES)]
    ours["tolerations"].pop()
    ours["containers"][0]["resources"] = {}
    assert ours == plain | {"schedulerName": "gpuweave"}


@pytest.mark.parametrize("pod", [gpu_pod(), manifest(schedulerName="gpuweave")], ids=["gpu", "cpu"])
async def test_a_preset_node_is_refused(pods, pod):
    with pytest.raises(KubeRefusal, match="use a node selector"):
        await admit(pods, pod | {"spec": pod["spec"] | {"nodeName": "n1"}})


@pytest.mark.parametrize("name", ["main", "helper"])
async def test_a_privileged_container_is_admitted_with_a_warning(pods, name):
    containers = [
        container(each, securityContext=PRIVILEGED if each == name else {})
        for each in ("main", "helper")
    ]
    pod = await admit(pods, gpu_pod(containers=containers))
    assert f"'{name}' is privileged, so it sees every card" in pods.warnings
    assert stored_request(pod).vram_mib == 4096


async def test_a_privileged_pod_with_no_request_is_untouched(pods):
    pod = await admit(pods, manifest(containers=[container(securityContext=PRIVILEGED)]))
    assert "annotations" not in pod["metadata"]
    assert "env" not in pod["spec"]["containers"][0]
    assert pods.warnings == ""


async def test_the_device_variable_names_only_the_grant(pods):
    everything = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    containers = [container(env=everything), container("second")]
    setup = container("setup", env=everything)
    spec = (await admit(pods, gpu_pod(containers=containers, initContainers=[setup])))["spec"]

    assert list(map(device_variables, spec["containers"] + spec["initContainers"])) == [
        [from_grant("main", "NVIDIA_VISIBLE_DEVICES")],
        [VOID],
        [VOID],
    ]
    assert "sets NVIDIA_VISIBLE_DEVICES, which is dropped" in pods.warnings


@pytest.mark.parametrize("own_namespace", [False, True], ids=["opted-out", "system-namespace"])
async def test_nothing_takes_a_forged_request_to_our_scheduler(kube, pods, own_namespace):
    forged = manifest(
        annotations={
            names.REQUEST: '{"shareMilli":1000,"containers":["main"]}',
            names.ALLOCATION: "[]",
            names.env_annotation("main", "NVIDIA_VISIBLE_DEVICES"): "all",
        },
        labels={"gpuweave.io/enabled": "false"},
        schedulerName="gpuweave",
    )
    pod = await admit(Pods(kube, names.SYSTEM_NAMESPACE) if own_namespace else pods, forged)
    assert list(pod["metadata"]["annotations"]) == [names.TRACEPARENT]
    assert pod["spec"]["containers"][0]["env"] == [VOID]


async def test_a_huge_pod_is_admitted(pods):
    env = [{"name": f"V{number}", "value": "x" * 200} for number in range(5000)]
    annotations = {f"example.io/{number}": "" for number in range(5000)}
    pod = await admit(pods, gpu_pod(containers=[container(env=env)], annotations=annotations))
    assert pod["spec"]["containers"][0]["env"][len(GRANT_VARIABLES) :] == env


async def test_no_number_of_annotations_blocks_another_pod(pods):
    annotations = {f"{number:x}": "" for number in range(60_000)}
    pod = await admit(pods, manifest(annotations=annotations))
    assert pod["spec"]["schedulerName"] == "default-scheduler"


@pytest.mark.parametrize(
    ("resources", "qos"),
    [
        ({}, "BestEffort"),
        ({"cpu": "1"}, "Burstable"),
        ({"cpu": "1", "memory": "1Gi"}, "Guaranteed"),
    ],
    ids=["none", "some", "all"],
)
async def test_the_marker_leaves_the_qos_class_alone(pods, resources, qos):
    pod = await admit(pods, gpu_pod(containers=[asking(resources)]))
    assert pod["spec"]["containers"][0]["resources"] == asking(resources | MARKER)["resources"]
    assert pod["status"]["qosClass"] == qos


async def test_only_an_enrolled_namespace_has_its_native_pods_converted(kube, pods):
    native = manifest(containers=[asking({names.NATIVE_GPU: "2"})])
    assert (await admit(pods, native))["spec"]["schedulerName"] == "default-scheduler"
    async with own_namespace(kube, {"gpuweave.io/enabled": "true"}) as enrolled:
        pod = await admit(enrolled, native)
    assert stored_request(pod) == GpuRequest(count=2, share_milli=1000, containers=("main",))
    assert pod["spec"]["containers"][0]["resources"] == asking(MARKER)["resources"]


async def test_reviews_are_counted(sandbox, pods):
    async def refusals():
        async with aiohttp.request("GET", f"{sandbox.health_url('webhook')}/metrics") as response:
            text = await response.text()
        return float(text.split('admission_seconds_count{outcome="refused"}')[1].split()[0])

    before = await refusals()
    with pytest.raises(KubeRefusal):
        await admit(pods, manifest({"share": "25"}))
    assert await refusals() == before + 1

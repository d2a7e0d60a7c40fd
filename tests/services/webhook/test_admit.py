import json

import jsonpatch
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuweave.services.webhook.admit import Defaults, admit_ephemeral_containers, admit_pod
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.api import names
from gpuweave.shared.api.grant import GRANT_VARIABLES
from gpuweave.shared.api.request import decode_requests
from gpuweave.shared.requests.errors import RequestError
from tests.services.webhook.manifests import VOID, container, from_grant, gpu_pod, manifest

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
GRANTED = [from_grant("main", variable) for variable in GRANT_VARIABLES]
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}


def review(pod, runtime_class="nvidia"):
    return admit_pod(msgspec.convert(pod, ReviewedPod), Defaults(runtime_class), TRACE)


def apply(pod, admission):
    return jsonpatch.apply_patch(pod, json.loads(msgspec.json.encode(admission.patch)))


def admitted(pod, **options):
    return apply(pod, review(pod, **options))


def mounting(path):
    return container(volumeMounts=[{"name": "v", "mountPath": path}])


def host_path(path):
    return [{"name": "v", "hostPath": {"path": path}}]


def test_the_patch_touches_only_what_we_own():
    own = {"name": "A", "value": "$(GPUWEAVE_MEMORY_FRACTION)", "invented": 1}
    theirs = {"key": "k", "invented": 2}
    pod = gpu_pod(containers=[container(env=[own], invented=3)], tolerations=[theirs], invented=4)

    assert admitted(pod) == gpu_pod(
        annotations={
            names.REQUEST: '{"vramMiB":4096,"containers":["main"]}',
            names.TRACEPARENT: TRACE,
        },
        containers=[container(env=[*GRANTED, own], invented=3)],
        tolerations=[theirs, TOLERATION],
        invented=4,
        schedulerName="gpuweave",
        runtimeClassName="nvidia",
    )


def test_a_pod_with_no_request_may_name_our_scheduler():
    assert admitted(manifest(schedulerName="gpuweave")) == manifest(
        annotations={names.TRACEPARENT: TRACE},
        containers=[container(env=[VOID])],
        schedulerName="gpuweave",
    )


def test_other_pods_are_left_alone():
    assert not review(manifest(nodeName="n1", invented=1)).patch


def test_an_opted_out_pod_is_left_alone_and_told_so():
    admission = review(gpu_pod(labels={"gpuweave.io/enabled": "false"}))
    assert not admission.patch
    assert "gives this pod no GPU" in admission.warnings[0]


def test_the_runtime_class_is_a_default():
    assert admitted(gpu_pod(runtimeClassName="kata"))["spec"]["runtimeClassName"] == "kata"
    assert "runtimeClassName" not in admitted(gpu_pod(), runtime_class="")["spec"]


def test_the_stored_request_is_never_trusted():
    forged = {names.REQUEST: '{"shareMilli":1000}'}
    stored = admitted(gpu_pod(annotations=forged))["metadata"]["annotations"][names.REQUEST]
    assert decode_requests(stored)[0].vram_mib == 4096
    assert admitted(manifest(annotations=forged))["metadata"]["annotations"] == {}
    assert "gets no GPU" in review(manifest(annotations=forged)).warnings[0]


@pytest.mark.parametrize(
    "name",
    [
        *GRANT_VARIABLES,
        "CUDA_DEVICE_MEMORY_LIMIT_0",
        "CUDA_DEVICE_SM_LIMIT_15",
        "CUDA_DISABLE_CONTROL",
        "GPU_CORE_UTILIZATION_POLICY",
    ],
)
def test_a_variable_that_would_override_the_grant_is_dropped(name):
    pod = gpu_pod(containers=[container(env=[*GRANTED, {"name": name, "value": "0"}])])
    assert admitted(pod)["spec"]["containers"][0]["env"] == GRANTED
    assert name in review(pod).warnings[0]


def test_env_from_cannot_override_the_limit_of_a_card():
    main = container(envFrom=[{"configMapRef": {"name": "settings"}}])
    pod = admitted(manifest({"share": "0.5", "gpu-count": "2"}, containers=[main]))
    second = from_grant("main", "CUDA_DEVICE_MEMORY_LIMIT_1", "CUDA_DEVICE_MEMORY_LIMIT")
    assert second in pod["spec"]["containers"][0]["env"]


def test_a_container_cannot_borrow_the_grant_of_another():
    pod = gpu_pod(containers=[container(), container("other", env=GRANTED)])
    assert admitted(pod)["spec"]["containers"][1]["env"] == [VOID]


def test_a_second_review_covers_what_another_webhook_added():
    pod = admitted(gpu_pod())
    pod["spec"]["containers"].insert(0, container("istio-proxy"))
    assert [c["env"] for c in admitted(pod)["spec"]["containers"]] == [[VOID], GRANTED]


@pytest.mark.parametrize("pod", [gpu_pod(), manifest(schedulerName="gpuweave")], ids=["gpu", "cpu"])
def test_a_saved_copy_loses_its_node_and_grant(pod):
    fresh = admitted(pod) | {"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}}
    saved = json.loads(json.dumps(fresh))
    saved["spec"] |= {"nodeName": "n1", "ephemeralContainers": [container("debugger")]}
    saved["metadata"]["annotations"] |= {names.FENCE: "1", names.env_annotation("main", "X"): "1"}
    assert admitted(saved) == fresh


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"nodeName": "n1"}, "kubernetes.io/hostname: n1", id="node"),
        pytest.param({"schedulerName": "volcano"}, "'volcano' cannot grant", id="scheduler"),
        pytest.param({"resourceClaims": [{"name": "c"}]}, "spec.resourceClaims", id="rule"),
        pytest.param({"annotations": {"cdi.k8s.io/x": "y"}}, "outside the grant", id="cdi"),
        pytest.param({"annotations": {"nvidia.cdi.k8s.io/x": "y"}}, "outside the", id="nvidia-cdi"),
        *(
            pytest.param({"initContainers": [mounting(path)]}, "outside the grant", id=path)
            for path in (
                "/var/run/nvidia-container-devices/all",
                "//var/x/../run/nvidia-container-devices/0",
                "run/nvidia-container-devices",
            )
        ),
        *(
            pytest.param({"volumes": host_path(path)}, "outside the grant", id=path)
            for path in ("/dev/nvidia0", "/dev/", "/dev/dri/card0", "/")
        ),
    ],
)
def test_refusals(options, message):
    with pytest.raises(RequestError, match=message):
        review(gpu_pod(**options))


@pytest.mark.parametrize("path", ["/dev/shm", "/dev/infiniband", "/usr/local/nvidia", "/data"])
def test_other_host_paths_are_fine(path):
    pod = admitted(gpu_pod(volumes=host_path(path), containers=[mounting(path)]))
    assert pod["spec"]["volumes"] == host_path(path)


def test_problems_of_request_and_placement_come_together():
    with pytest.raises(RequestError, match=r"write 25%.*use a node selector"):
        review(manifest({"share": "25"}, nodeName="n1"))


def test_only_new_ephemeral_containers_are_reviewed():
    def with_debuggers(*debuggers):
        return manifest(schedulerName="gpuweave", ephemeralContainers=debuggers)

    def add(debugger):
        before, after = with_debuggers(container("old")), with_debuggers(container("old"), debugger)
        pods = (msgspec.convert(pod, ReviewedPod) for pod in (after, before))
        return apply(json.loads(json.dumps(after)), admit_ephemeral_containers(*pods))

    assert add(container("new", env=GRANTED))["spec"]["ephemeralContainers"] == [
        container("old"),
        container("new", env=[VOID]),
    ]
    with pytest.raises(RequestError, match="outside the grant"):
        add(mounting("/var/run/nvidia-container-devices/all"))


_USERS_OWN = [{"name": "A", "value": "1"}, {"name": "B"}]
_RIVALS = [VOID, *GRANTED, {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(st.sampled_from(_USERS_OWN + _RIVALS)), min_size=2, max_size=2))
def test_any_environment_ends_as_ours_then_the_users_and_stays_so(envs):
    containers = [container(env=envs[0]), container("other", env=envs[1])]
    once = admitted(gpu_pod(containers=containers))

    kept = [[entry for entry in env if entry in _USERS_OWN] for env in envs]
    assert [c["env"] for c in once["spec"]["containers"]] == [GRANTED + kept[0], [VOID, *kept[1]]]
    assert not any(review(once))

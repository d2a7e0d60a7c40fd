import json

import jsonpatch
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.services.webhook.admit import (
    Defaults,
    admit_ephemeral_containers,
    admit_pod,
    leave_alone,
    leave_unconverted,
    read_admissible,
)
from gpuweave.services.webhook.holds import Holds
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.api import names
from gpuweave.shared.api.grant import GRANT_VARIABLES
from gpuweave.shared.api.request import decode_requests
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.reading import Context
from tests.services.webhook.manifests import (
    MARKER,
    VOID,
    asking,
    container,
    from_grant,
    gpu_pod,
    manifest,
)
from tests.support.properties import examples

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
GRANTED = [from_grant("main", variable) for variable in GRANT_VARIABLES]
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}


NO_HOLDS = Holds({}, {}, [])


def review(pod, runtime_class="nvidia", holds=NO_HOLDS):
    pod = msgspec.convert(pod, ReviewedPod)
    reading = read_admissible(pod, Context(enrolled=True))
    if reading is None:
        return leave_alone(pod)
    if holds is None:
        return leave_unconverted(pod)
    return admit_pod(pod, reading, holds, Defaults(runtime_class), TRACE)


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
        containers=[asking(MARKER, env=[*GRANTED, own], invented=3)],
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


def test_resources_become_grants_and_one_marker():
    slice_ = {"nvidia.com/gpu": "1", "nvidia.com/gpumem": "2000"}
    containers = [container("logs"), asking({**slice_, "cpu": "1"}), asking(slice_, "second")]
    pod = admitted(manifest(containers=containers, schedulerName="hami-scheduler"))

    assert len(decode_requests(pod["metadata"]["annotations"][names.REQUEST])) == 2
    assert pod["spec"]["schedulerName"] == "gpuweave"
    assert pod["spec"]["containers"] == [
        container("logs", env=[VOID]),
        asking({"cpu": "1", **MARKER}, env=GRANTED),
        asking({}, "second", env=[from_grant("second", name) for name in GRANT_VARIABLES]),
    ]
    assert not review(pod).patch


def test_a_pod_with_no_grant_has_no_marker():
    pod = admitted(manifest(containers=[asking(MARKER)], schedulerName="gpuweave"))
    assert pod["spec"]["containers"] == [asking({}, env=[VOID])]


def test_app_containers_are_told_their_dpu():
    forged = container(env=[{"name": names.DPU_VARIABLE, "value": "other"}])
    written = manifest({"dpu": "required", "dpu-name": "other"}, containers=[forged])
    written["spec"]["initContainers"] = [container("setup")]
    pod = admitted(written)

    assert pod["spec"]["containers"][0]["env"] == [VOID, from_grant("main", names.DPU_VARIABLE)]
    assert pod["spec"]["initContainers"][0]["env"] == [VOID]
    assert "gpuweave.io/dpu-name" not in pod["metadata"]["annotations"]
    assert not any(review(pod))


_FORGED_HOLDS = {
    "annotations": {names.SLOT: "x", names.PORT: "1"},
    "labels": {names.TAG_LABEL: "x"},
}


@pytest.mark.parametrize(
    ("pod", "holds"),
    [
        pytest.param(gpu_pod(**_FORGED_HOLDS), NO_HOLDS, id="ours"),
        pytest.param(gpu_pod(**_FORGED_HOLDS), None, id="no-slot-left"),
        pytest.param(manifest(**_FORGED_HOLDS), NO_HOLDS, id="not-ours"),
    ],
)
def test_holds_that_were_not_taken_are_stripped(pod, holds):
    metadata = admitted(pod, holds=holds)["metadata"]
    assert not metadata["annotations"].keys() & {names.SLOT, names.PORT}
    assert metadata["labels"] == {}


def test_holds_that_were_taken_are_written_once():
    holds = Holds({names.SLOT: "mine"}, {names.TAG_LABEL: "tag"}, [])
    pod = admitted(gpu_pod(), holds=holds)
    assert pod["metadata"]["annotations"][names.SLOT] == "mine"
    assert pod["metadata"]["labels"] == holds.labels
    assert not any(review(pod, holds=holds))


def test_a_pod_with_no_slot_keeps_its_native_request():
    pod = manifest({"enabled-replicas": "0"}, containers=[asking({names.NATIVE_GPU: "1"})])
    assert not any(review(pod, holds=None))
    with pytest.raises(RequestError, match=r"remove spec\.schedulerName"):
        review(admitted(pod), holds=None)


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


@examples(150)
@given(st.lists(st.lists(st.sampled_from(_USERS_OWN + _RIVALS)), min_size=2, max_size=2))
def test_any_environment_ends_as_ours_then_the_users_and_stays_so(envs):
    containers = [container(env=envs[0]), container("other", env=envs[1])]
    once = admitted(gpu_pod(containers=containers))

    kept = [[entry for entry in env if entry in _USERS_OWN] for env in envs]
    assert [c["env"] for c in once["spec"]["containers"]] == [GRANTED + kept[0], [VOID, *kept[1]]]
    assert not any(review(once))


def test_a_client_needs_no_second_patch_and_is_no_client_without_its_key():
    own = [{"name": "URL", "value": "$(GPUWEAVE_CONNECTION_NAME)"}]
    client = admitted(manifest({"workload": "w"}, containers=[container(env=own)], nodeName="n"))
    assert (client["spec"].get("schedulerName"), client["spec"]["nodeName"]) == (None, "n")
    assert client["metadata"]["labels"] == {"gpuweave.io/client": "true"}
    assert review(client) == ([], [])

    del client["metadata"]["annotations"]["gpuweave.io/workload"]
    assert admitted(client)["metadata"]["labels"] == {}

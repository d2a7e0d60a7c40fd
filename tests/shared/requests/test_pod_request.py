import msgspec
import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.pod_request import read_request
from tests.services.webhook.manifests import container, gpu_pod, manifest

DEFAULT = "kubectl.kubernetes.io/default-container"


def read(pod):
    return read_request(msgspec.convert(pod, Pod))


def native(quantity, resource=names.NATIVE_GPU):
    return [container(resources={"limits": {resource: quantity}})]


@pytest.mark.parametrize(
    "pod",
    [
        pytest.param(manifest(), id="plain"),
        pytest.param(manifest(containers=native("1")), id="device-plugin"),
        pytest.param(manifest({"request": '{"shareMilli":500}'}), id="stored-request-alone"),
        pytest.param(manifest(labels={"gpuweave.io/enabled": "true"}), id="label"),
        pytest.param(gpu_pod(labels={"gpuweave.io/enabled": "false"}), id="opted-out"),
    ],
)
def test_a_pod_may_ask_for_nothing(pod):
    assert read(pod) is None


@pytest.mark.parametrize(
    ("present", "annotations", "chosen"),
    [
        pytest.param("a b", {}, "a", id="first"),
        pytest.param("istio-proxy a", {}, "a", id="not-a-proxy"),
        pytest.param("envoy", {}, "envoy", id="only-a-proxy"),
        pytest.param("a b", {DEFAULT: "b"}, "b", id="kubectl-default"),
        pytest.param("a b", {DEFAULT: "gone"}, "a", id="stale-kubectl-default"),
        pytest.param("a b c", {"gpuweave.io/inject-container": "c, a,"}, "a c", id="listed"),
        pytest.param("a", {"gpuweave.io/inject-container": "a,init"}, "init a", id="init"),
    ],
)
def test_the_containers_that_share_the_grant(present, annotations, chosen):
    pod = gpu_pod(
        annotations=annotations,
        containers=list(map(container, present.split())),
        initContainers=[container("init")],
    )
    assert read(pod).containers == tuple(chosen.split())


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        pytest.param(manifest({"shares": "1"}), "did you mean gpuweave.io/share", id="misspelt"),
        pytest.param(manifest({"GPU_COUNT": "1"}), "mean gpuweave.io/gpu-count", id="case"),
        pytest.param(manifest({"vram": "1Gi"}), "mean gpuweave.io/vram-request", id="guessed"),
        pytest.param(manifest({"zzz": "1"}), "write one of share, ", id="unknown"),
        pytest.param(
            manifest({"share": "1", "gpupool": "a"}), "gpupool: 'a' is not served", id="pool"
        ),
        pytest.param(manifest(labels={"gpuweave.io/share": "1"}), "is a label", id="label"),
        pytest.param(manifest({"enabled": "false"}), "to metadata.labels", id="annotation"),
        pytest.param(manifest({"inject-container": "main"}), "no GPU is asked", id="no-amount"),
        pytest.param(
            manifest({"share": "1", "inject-container": ""}), "is empty.*of main", id="no-container"
        ),
        pytest.param(
            manifest({"share": "1", "inject-container": "main,x"}), "'x', which", id="container"
        ),
        pytest.param(gpu_pod(containers=native("1")), "device plugin", id="native"),
        pytest.param(gpu_pod(initContainers=native("1")), "device plugin", id="native-init"),
        pytest.param(
            manifest(schedulerName="gpuweave", containers=native("1", "nvidia.com/mig-1g.5gb")),
            "device plugin",
            id="our-scheduler-and-mig",
        ),
    ],
)
def test_refusals(pod, message):
    with pytest.raises(RequestError, match=message) as refusal:
        read(pod)
    assert len(refusal.value.problems) == 1


def test_no_cards_from_the_device_plugin_is_no_conflict():
    assert read(gpu_pod(containers=native("0"))).vram_mib == 4096


def test_problems_of_every_kind_come_together():
    with pytest.raises(RequestError) as refusal:
        read(manifest({"share": "25", "gang": "g", "inject-container": "x"}))
    assert len(refusal.value.problems) == 3


def test_a_flood_of_keys_gets_a_short_answer():
    with pytest.raises(RequestError) as refusal:
        read(manifest({f"key-{number}": "" for number in range(10_000)}))
    assert len(str(refusal.value)) < 5000

import pytest

from gpuweave.shared.requests.reading import Context, Reading
from tests.services.webhook.manifests import gpu_pod, manifest
from tests.shared.requests.pods import FUSED, GPU, owned_by, pod_asking, read, refusal, whole

QUEUED = {"kueue.x-k8s.io/queue-name": "team"}
MANAGED = {"kueue.x-k8s.io/managed": "true"}
MIG = {"nvidia.com/mig-1g.5gb": 1}


def plain(**options):
    return pod_asking({GPU: 1}, **options)


LEFT_ALONE = {
    "no-gpu": manifest(),
    "mig": pod_asking(MIG),
    "mig-for-kai": pod_asking(MIG, schedulerName="kai-scheduler"),
    "time-slice": pod_asking({"nvidia.com/gpu.shared": 1}),
    "opted-out": plain(labels={"gpuweave.io/enabled": "false"}),
    "hami-opt-out": plain(labels={"hami.io/webhook": "ignore"}),
    "tensor-fusion-opt-out": plain(labels={"tensor-fusion.ai/enabled": "false"}),
    "another-scheduler": plain(schedulerName="volcano"),
    "kueue-label": plain(labels=MANAGED),
    "kueue-gate": plain(schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]),
    "kueue-parent": plain(annotations={"kueue.x-k8s.io/pod-suspending-parent": "deployment"}),
    "kueue-comes-later": owned_by("ReplicaSet", plain(labels=QUEUED)),
}


@pytest.mark.parametrize("pod", LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_left_alone_in_an_enrolled_namespace(pod):
    assert read(pod) is None


CONVERTED = {
    "default": plain(schedulerName="default-scheduler"),
    "hami": plain(schedulerName="hami-scheduler"),
    "kai": plain(schedulerName="kai-scheduler"),
    "tensor-fusion": plain(schedulerName="tensor-fusion-scheduler", labels=FUSED),
    "listed": plain(schedulerName="listed"),
    "kueue-job": owned_by("Job", plain(labels=QUEUED)),
    "kueue-other-job": owned_by(
        "RayCluster", plain(labels=QUEUED | {"kueue.x-k8s.io/podset": "a"})
    ),
}


@pytest.mark.parametrize("pod", CONVERTED.values(), ids=CONVERTED)
def test_converted_only_in_an_enrolled_namespace(pod):
    assert read(pod, Context(True, ("listed",))).requests == (whole(),)
    assert read(pod, Context(False, ("listed",))) is None


def test_a_pod_with_no_gpu_follows_its_scheduler():
    assert read(manifest(schedulerName="kai-scheduler")) == Reading()


def test_our_keys_go_with_another_scheduler_only_if_it_is_listed():
    pod = gpu_pod(schedulerName="volcano")
    assert "'volcano' cannot grant" in refusal(pod)
    assert read(pod, Context(schedulers=("volcano",))).requests[0].vram_mib == 4096


def test_nothing_is_taken_from_under_kueue():
    assert read(gpu_pod(labels=MANAGED)).requests[0].vram_mib == 4096
    assert "Kueue counts" in refusal(pod_asking({GPU: 1}, {"share": "1"}, labels=MANAGED))

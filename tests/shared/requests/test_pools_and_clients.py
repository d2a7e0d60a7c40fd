import json

import msgspec
import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.pool import GpuPoolSpec
from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.api.workload import REMOTE
from gpuweave.shared.requests.pod_request import read_pod
from gpuweave.shared.requests.profiles import profile_problems
from gpuweave.shared.requests.reading import Context
from tests.services.webhook.manifests import manifest
from tests.shared.requests.pods import FUSED, GPU, pod_asking, read, refusal, slice_of

POOLS = {"a": GpuPoolSpec(), "b": GpuPoolSpec(worker_image="tf")}
CONTEXT = Context(True, profile={"p": ProfileSpec(share=1, gpupool="b")}.get, pool=POOLS.get)
CLIENT = {"workload": "w"}


def fused(values, asks=None, **spec):
    written = {f"tensor-fusion.ai/{k}": v for k, v in ({"vram-request": "1Gi"} | values).items()}
    return manifest(asks, annotations=written, labels=FUSED, **spec)


def remote(**spec):
    return fused({"is-local-gpu": "false", "gpupool": "b", "gpu-model": "Tesla T4"}, **spec)


POOL_CASES = {
    "own": (manifest({"share": "1", "gpupool": " a "}), "a", ""),
    "default": (manifest({"share": "1", "gpupool": "default"}), "default", ""),
    "missing": (manifest({"share": "1", "gpupool": "c"}), "c", "waits until one is made"),
    "profile": (manifest({"workload-profile": "p"}), "b", ""),
    "over-profile": (manifest({"workload-profile": "p", "gpupool": "a"}), "a", ""),
    "fused": (fused({"gpupool": "a"}), "a", ""),
    "fused-missing": (fused({"gpupool": "c"}), None, "is ignored"),
    "remote-with-no-image": (fused({"gpupool": "a", "is-local-gpu": "false"}), "a", "workerImage"),
}


@pytest.mark.parametrize(("pod", "pool", "warning"), POOL_CASES.values(), ids=POOL_CASES)
def test_pool(pod, pool, warning):
    reading = read(pod, CONTEXT)
    assert reading.requests
    assert reading.annotations.get(names.POOL) == pool
    assert [warning in text for text in reading.warnings] == [True] * bool(warning)


def test_a_profile_with_no_pools_name_is_invalid():
    [problem] = profile_problems(ProfileSpec(gpupool="A B"))
    assert problem.startswith("spec.gpupool: 'A B'")


SCHEDULER_CASES = {
    "client": (manifest(CLIENT), True),
    "another-scheduler": (manifest(CLIENT, schedulerName="volcano"), True),
    "in-a-gang": (manifest(CLIENT | {"gang": "g", "gang-size": "2"}), False),
    "remote": (remote(), True),
    "a-scheduler-that-we-replace": (remote(schedulerName="tensor-fusion-scheduler"), False),
}


@pytest.mark.parametrize(("pod", "keeps"), SCHEDULER_CASES.values(), ids=SCHEDULER_CASES)
def test_a_client_takes_no_card_and_keeps_its_scheduler_if_it_can(pod, keeps):
    reading = read_pod(msgspec.convert(pod, Pod), CONTEXT)
    assert (reading.requests, reading.client.keeps_scheduler) == ((), keeps)


def test_a_remote_worker_asks_what_its_client_would_have():
    reading = read(remote(schedulerName=names.SCHEDULER), CONTEXT)
    worker = manifest({"client-request": json.loads(reading.annotations[REMOTE])["request"]})
    [asked] = read(worker).requests
    assert asked == slice_of(vram_mib=1024, only=asked.only)
    assert asked.only.exact_models == ("Tesla T4",)


REFUSALS = {
    "two-pools": (fused({"gpupool": "a"}, {"gpupool": "b"}), "disagrees with tensor-fusion.ai/"),
    "client-with-a-share": (manifest(CLIENT | {"share": "1"}), "remove either"),
    "client-with-a-card": (pod_asking({GPU: 1}, CLIENT), "remove either"),
    "no-name": (manifest({"workload": "a/b"}), "is not a name"),
    "dedicated-alone": (manifest({"dedicated-worker": "true"}), "add gpuweave.io/workload"),
    "dedicated-yes": (manifest(CLIENT | {"dedicated-worker": "yes"}), "write true or false"),
    "no-request": (manifest({"client-request": "{}"}), "is for gpuweave to write"),
}


@pytest.mark.parametrize(("pod", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(pod, message):
    assert message in refusal(pod, CONTEXT)

"""WorkloadProfiles: their status, what pods take from them, and who may write what."""

import json

import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.profile import PROFILES
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.api.request import decode_requests
from gpuweave.shared.kube.client import KubeRefusal
from tests.services.webhook.manifests import manifest, own_namespace, resource
from tests.support.world import eventually


@pytest.fixture
async def pods(kube):
    async with own_namespace(kube) as pods:
        yield pods


async def add_profile(pods, name, **spec):
    await pods.kube.create(PROFILES.path(pods.namespace), resource("WorkloadProfile", name, spec))


async def validity(pods, name, generation):
    async def observed():
        status = (await pods.kube.get(PROFILES.path(pods.namespace, name), dict)).get("status", {})
        assert status.get("observedGeneration") == generation
        return status["conditions"]

    (condition,) = await eventually(observed)
    assert condition["type"] == "Valid"
    return condition


async def request_of(pods, asks):
    pod = await pods.create(manifest(asks), dry_run=True)
    return decode_requests(pod["metadata"]["annotations"][names.REQUEST])[0]


async def test_status_says_whether_a_profile_is_valid(pods):
    await add_profile(pods, "small", vramRequest="8000", qos="urgent")
    invalid = await validity(pods, "small", 1)
    assert invalid["status"] == "False"
    assert "'8000'" in invalid["message"]
    assert "'urgent'" in invalid["message"]
    with pytest.raises(KubeRefusal, match="8000"):
        await request_of(pods, {"workload-profile": "small"})

    path = PROFILES.path(pods.namespace, "small")
    await pods.kube.patch(path, {"spec": {"vramRequest": "8Gi", "qos": None}})
    assert (await validity(pods, "small", 2))["status"] == "True"

    await pods.kube.patch(f"{path}/status", {"status": None})
    assert (await validity(pods, "small", 2))["status"] == "True"


async def test_a_profile_serves_the_very_next_pod(pods):
    for size in range(1, 21):
        await add_profile(pods, f"p{size}", vramRequest=f"{size}Gi")
        assert (await request_of(pods, {"workload-profile": f"p{size}"})).vram_mib == size * 1024


@pytest.mark.parametrize("name", ["absent", "Not a/name"])
async def test_a_missing_profile_refuses_the_pod(pods, name):
    with pytest.raises(KubeRefusal, match="workload-profile") as refusal:
        await request_of(pods, {"workload-profile": name})
    assert refusal.value.status == 400


async def test_annotation_beats_profile_beats_quota_default(pods):
    quota = resource("GPUResourceQuota", "team", {"defaults": {"vram": "1Gi", "tflops": "5"}})
    await pods.kube.create(GPU_QUOTAS.path(pods.namespace), quota)
    await add_profile(pods, "pair", vramRequest="2Gi", gpuCount=2)

    async def merged():
        request = await request_of(pods, {"workload-profile": "pair", "gpu-count": "3"})
        return (request.count, request.vram_mib, request.gflops) == (3, 2048, 5000)

    await eventually(merged)


@pytest.mark.parametrize(
    ("role", "writable"),
    [("view", set()), ("edit", {"workloadprofiles", "gpuworkloads", "gpuworkloads/scale"})],
    ids=["view", "edit"],
)
async def test_built_in_roles_gain_no_say_over_quotas_and_egpus(kube, role, writable):
    query = {"labelSelector": f"rbac.authorization.k8s.io/aggregate-to-{role}=true"}
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
    roles = json.loads(await kube.call("GET", path, query=query))["items"]
    rules = [r for each in roles for r in each["rules"] or () if names.GROUP in r["apiGroups"]]

    assert rules
    writes = [rule for rule in rules if set(rule["verbs"]) - {"get", "list", "watch"}]
    assert {name for rule in writes for name in rule["resources"]} == writable

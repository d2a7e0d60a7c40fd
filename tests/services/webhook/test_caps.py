import json
import subprocess

import jsonpatch
import msgspec
import pytest

from gpuweave.services.webhook.admit import Defaults, admit_pod, read_admissible
from gpuweave.services.webhook.caps import Caps
from gpuweave.services.webhook.holds import Holds
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.placement.resources import pod_resources
from gpuweave.shared.requests.reading import Context
from tests.services.webhook.manifests import VOID, asking, container, from_grant, gpu_pod, manifest

HAMI = Caps.read({"hamiCoreImage": " example/hami:1\n"})
MPS = Caps.read({"mpsDirectory": "/run/mps"})
BOTH = HAMI._replace(mps_directory="/run/mps")
THREADS = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
OWN_SHM = {
    "containers": [container(volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}])],
    "volumes": [{"name": "shm", "emptyDir": {}}],
}
PODS = {
    "bare": gpu_pod(),
    "with-others": gpu_pod(
        initContainers=[container("first")], containers=[container(), container("logs")]
    ),
    "own-mounts": gpu_pod(**OWN_SHM),
    "own-limit": gpu_pod(containers=[container(env=[{"name": THREADS, "value": "100"}])]),
    "by-resources": manifest(
        containers=[asking({"nvidia.com/gpu": "1", "nvidia.com/gpumem": "1000", "cpu": "2"})]
    ),
}


def review(pod, caps):
    reviewed = msgspec.convert(pod, ReviewedPod)
    reading = read_admissible(reviewed, Context(enrolled=True))
    defaults = Defaults("nvidia", caps=lambda: caps)
    patch, warnings = admit_pod(reviewed, reading, Holds({}, {}, []), defaults, None)
    return jsonpatch.apply_patch(pod, json.loads(msgspec.json.encode(patch))), warnings


@pytest.mark.parametrize("caps", [HAMI, MPS, BOTH], ids=["hami", "mps", "both"])
@pytest.mark.parametrize("pod", PODS.values(), ids=PODS)
def test_caps_are_added_once_and_change_no_need(pod, caps):
    plain, capped = review(pod, Caps())[0], review(pod, caps)[0]
    assert capped != plain
    assert review(capped, caps)[0] == capped
    before, after = (pod_resources(msgspec.convert(one, ReviewedPod)) for one in (plain, capped))
    assert before == after


def test_a_whole_card_is_not_capped():
    pod = manifest({"share": "1"})
    assert review(pod, BOTH) == review(pod, Caps())


def test_hami_core_is_copied_first_and_preloaded_only_where_there_is_a_grant():
    spec = review(PODS["with-others"], HAMI)[0]["spec"]
    (copier, first), (main, logs) = spec["initContainers"], spec["containers"]
    assert (copier["image"], copier["env"]) == ("example/hami:1", [VOID])
    assert "/etc/ld.so.preload" in [mount["mountPath"] for mount in main["volumeMounts"]]
    assert "volumeMounts" not in first | logs


@pytest.mark.parametrize("name", ["libvgpu.so", "libvgpu.so.v2.7.0", "absent"])
def test_the_copy_finds_the_library_or_fails(tmp_path, name):
    (tmp_path / name).write_text("library")
    (volume := tmp_path / "volume").mkdir()
    caps = HAMI._replace(hami_core_library=str(tmp_path / "libvgpu.so"))
    (copier,) = review(gpu_pod(), caps)[0]["spec"]["initContainers"]
    folder = copier["volumeMounts"][0]["mountPath"]
    command = [word.replace(folder, str(volume)) for word in copier["command"]]
    if subprocess.run(command, capture_output=True).returncode:
        assert name == "absent"
    else:
        assert (volume / "ld.so.preload").read_text() == f"{volume}/libvgpu.so\n"
        assert (volume / "libvgpu.so").read_text() == "library"


def test_the_grants_mps_limit_has_the_last_word():
    env = review(PODS["own-limit"], MPS)[0]["spec"]["containers"][0]["env"]
    assert {entry["name"]: entry for entry in env}[THREADS] == from_grant("main", THREADS)


def test_a_mount_in_the_way_stays_with_a_warning():
    pod, (warning,) = review(PODS["own-mounts"], MPS)
    assert "own mount at /dev/shm" in warning
    mounts = pod["spec"]["containers"][0]["volumeMounts"]
    assert [mount["name"] for mount in mounts if mount["mountPath"] == "/dev/shm"] == ["shm"]

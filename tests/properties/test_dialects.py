"""Whole pods, in every dialect. `read` also checks that admission's output reads the same."""

from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.placement.needs import need_on
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.keys import TAKEN_RESOURCES
from gpuweave.shared.requests.pod_request import read_pod
from gpuweave.shared.requests.profiles import profile_problems
from gpuweave.shared.requests.resources import RESOURCES
from tests.services.webhook.manifests import container, manifest
from tests.shared.requests.pods import ENROLLED, FUSED, asking, owned_by, read
from tests.support.builders import A100
from tests.support.properties import EXTREMES, examples, texts

CONTEXT = ENROLLED._replace(profile={"small": ProfileSpec(vram_limit="8Gi")}.get)
OURS, THEIRS = names.PREFIX, "tensor-fusion.ai/"
_BOTH = {
    "vram-request": "4Gi",
    "vram-limit": "8Gi",
    "tflops-request": "10",
    "tflops-limit": "20",
    "gpu-count": "2",
    "gpu-model": "A100",
    "qos": "high",
    "gpupool": "default",
    "inject-container": "side",
    "workload-profile": "small",
    "enabled-replicas": "3",
    "host-port": "auto",
    "port-name": "http",
}
SOUND = {
    **{prefix + key: value for prefix in (OURS, THEIRS) for key, value in _BOTH.items()},
    OURS + "share": "0.5",
    OURS + "gang": "g",
    OURS + "gang-size": "2",
    OURS + "egpu": "e",
    OURS + "dpu": "required",
    OURS + "workload": "w",
    OURS + "dedicated-worker": "true",
    OURS + "client-request": '{"vramMiB":1}',
    names.REQUEST: '{"vramMiB":1}',
    TAKEN_RESOURCES: '{"main":{"nvidia.com/gpu":"1"}}',
    THEIRS + "compute-percent-request": "25",
    THEIRS + "compute-percent-limit": "50",
    THEIRS + "gpu-indices": "0,1",
    THEIRS + "dedicated-gpu": "true",
    THEIRS + "is-local-gpu": "false",
    THEIRS + "isolation": "soft",
    THEIRS + "vendor": "NVIDIA",
    THEIRS + "gang-enabled": "true",
    THEIRS + "gang-min-members": "2",
    "gpu-fraction": "0.5",
    "gpu-memory": "4096",
    "gpu-fraction-num-devices": "2",
    "gpu-fraction-container-name": "side",
    "nvidia.com/use-gputype": "A100",
    "nvidia.com/nouse-gpuuuid": "GPU-1",
    "nvidia.com/numa-bind": "true",
    "nvidia.com/vgpu-mode": "hami-core",
    "hami.io/gpu-scheduler-policy": "binpack",
}
# The API server refuses JSON that is not Unicode.
TEXTS = texts.map(lambda text: text.encode(errors="replace").decode())
NUMBERS = st.sampled_from(["0", "1", "2", "50", "100", "150", "200", "6400", "3k", "500m", "1Gi"])


def pod_of(annotations, main=(), starter=(), fused=False):
    containers = [asking(dict(main), ports=[{"name": "http"}]), container("side")]
    pod = manifest(
        annotations=annotations,
        labels=FUSED if fused else None,
        containers=containers,
        initContainers=[asking(dict(starter), "init")],
    )
    return owned_by("Job", pod)


def check(pod):
    try:
        read_pod(msgspec.convert(pod, Pod), CONTEXT)
    except RequestError as refusal:
        assert all(0 < len(problem) < 2000 for problem in refusal.problems)
    else:
        read(pod, CONTEXT)


def entry(key):
    return st.tuples(st.just(key), st.one_of(*[st.just(SOUND[key])] * 2, NUMBERS, TEXTS))


limits = st.dictionaries(st.sampled_from(sorted(RESOURCES)), NUMBERS, max_size=2)
entries = st.lists(st.sampled_from(list(SOUND)).flatmap(entry), max_size=4)


@examples(300)
@given(st.sets(st.sampled_from(list(SOUND)), max_size=3), entries, limits, limits, st.booleans())
def test_any_mix_of_dialects_is_read_or_refused(sound, more, main, starter, fused):
    annotations = {key: SOUND[key] for key in sorted(sound)}
    check(pod_of(annotations, main, starter, fused))
    check(pod_of(annotations | dict(more), fused=fused))


@pytest.mark.parametrize("prefix", [OURS, THEIRS, ("gpu-", "nvidia.com/", "hami.io/")])
def test_extreme_text_under_any_key_is_read_or_refused(prefix):
    fused = prefix == THEIRS
    beside = {f"{THEIRS if fused else OURS}vram-{end}": "4Gi" for end in ("request", "limit")}
    for text in (text for text in EXTREMES if text.isprintable()):
        for key in (key for key in SOUND if key.startswith(prefix)):
            with suppress(RequestError):
                read_pod(msgspec.convert(pod_of(beside | {key: text}, fused=fused), Pod), CONTEXT)


def test_extreme_text_in_a_resource_or_a_profile_is_read_or_refused():
    for text in (text for text in EXTREMES if text.isprintable()):
        for resource in RESOURCES:
            check(pod_of({}, {resource: text}))
        for field in ProfileSpec.__struct_fields__:
            problems = profile_problems(ProfileSpec(**{field: text}))
            assert all(problem.startswith("spec.") for problem in problems)


@examples(50)
@given(st.integers(1, 79), st.integers(1, 99), st.integers(1, 8))
def test_the_dialects_say_the_same_in_their_own_words(gib, percent, count):
    def needs(annotations, limits=()):
        fused = any(key.startswith(THEIRS) for key in annotations)
        [request] = read(pod_of(annotations, limits, fused=fused)).requests
        return request.count, *need_on(request, A100)

    mib, cards = gib * 1024, str(count)
    hami = {"nvidia.com/gpu": count, "nvidia.com/gpumem": mib}
    fused = {THEIRS + "vram-request": str(gib << 30), THEIRS + "gpu-count": cards}
    assert {
        needs({OURS + "vram-request": f"{gib}Gi", OURS + "gpu-count": cards}),
        needs({"gpu-memory": str(mib), "gpu-fraction-num-devices": cards}),
        needs({}, hami),
        needs(fused),
    } == {(count, mib, 0)}
    assert needs({}, hami | {"nvidia.com/gpucores": percent}) == (count, mib, percent * 10)
    qgpu, elastic = "tke.cloud.tencent.com/qgpu-", "elasticgpu.io/gpu-"
    assert {
        needs({THEIRS + "vram-limit": f"{mib}Mi", THEIRS + "compute-percent-limit": f"{percent}"}),
        needs({}, {qgpu + "core": percent, qgpu + "memory": gib}),
        needs({}, {elastic + "core": percent, elastic + "memory": mib}),
    } == {(1, mib, percent * 10)}

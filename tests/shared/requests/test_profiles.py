import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.api.quota import QuotaDefaults
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.native import read_amounts
from gpuweave.shared.requests.profiles import profile_problems
from gpuweave.shared.requests.reading import Context
from tests.services.webhook.manifests import manifest
from tests.shared.requests.pods import GPU, pod_asking, read, refusal, slice_of, whole
from tests.support.properties import examples

NAMED = {"workload-profile": "p"}


def context(profile, **defaults):
    spec = ProfileSpec(**profile)
    return Context(True, profile={"p": spec}.get, defaults=QuotaDefaults(**defaults))


@pytest.mark.parametrize(
    ("asks", "profile", "expected"),
    [
        pytest.param({}, {}, slice_of(vram_mib=8192, gflops=10_000), id="defaults"),
        pytest.param(
            {"gpu-count": "2"},
            {"gpu_count": 4, "vram_request": "2Gi", "gpu_model": "T4"},
            slice_of(count=2, vram_mib=2048, gflops=10_000, models=("T4",)),
            id="each-layer",
        ),
        pytest.param(
            {"share": "50%"}, {"vram_limit": "2Gi"}, slice_of(share_milli=500), id="share"
        ),
        pytest.param({}, {"share": 1}, whole(), id="share-hides-defaults"),
        pytest.param(
            {"vram-request": "1Gi"},
            {"share": "0.5"},
            slice_of(vram_mib=1024, gflops=10_000),
            id="amount-hides-share",
        ),
        pytest.param(
            {"vram-request": "4Gi", "tflops-request": "0"},
            {"vram_limit": "2Gi", "tflops_limit": 20},
            slice_of(vram_mib=4096, gflops_limit=20_000),
            id="request-over-a-lower-limit",
        ),
        pytest.param(
            {"vram-limit": "1Gi", "tflops-limit": "5"},
            {"vram_request": "2Gi"},
            slice_of(vram_mib=1024, gflops=5000, gflops_limit=5000),
            id="limit-under-a-lower-request",
        ),
    ],
)
def test_annotation_over_profile_over_default(asks, profile, expected):
    reading = read(manifest(asks | NAMED), context(profile, vram="8 GiB", tflops=10))
    assert reading.requests == (expected,)


def test_a_default_of_zero_is_no_default():
    assert read(manifest({"gpu-count": "1"}), context({}, vram=0, tflops="0")).requests == (
        whole(),
    )


def test_defaults_leave_other_dialects_alone():
    assert read(pod_asking({GPU: 1}), context({}, vram="8Gi")).requests == (whole(),)


def test_a_default_that_no_card_has_is_named():
    assert "defaults.vram: '9Pi'" in refusal(manifest({"gpu-count": "1"}), context({}, vram="9Pi"))


@pytest.mark.parametrize(("asks", "qos"), [({}, "high"), ({"qos": "low"}, "low")])
def test_qos_comes_from_the_profile_unless_the_pod_says(asks, qos):
    assert read(manifest(asks | NAMED), context({"share": 1, "qos": "High"})).qos == qos


@pytest.mark.parametrize(
    ("asks", "profile", "message"),
    [
        pytest.param({"workload-profile": "q"}, {}, "'q' is not a WorkloadProfile", id="missing"),
        pytest.param(NAMED | {"share": "1"}, {"share": 25}, "spec.share: '25'", id="invalid"),
        pytest.param(NAMED, {"qos": "low"}, "no GPU is asked for", id="no-amount"),
    ],
)
def test_a_profile_may_refuse_the_pod(asks, profile, message):
    assert message in refusal(manifest(asks), context(profile))


def test_problems_name_the_fields_of_the_profile():
    assert profile_problems(ProfileSpec(qos="low")) == []
    unit, level = profile_problems(ProfileSpec(vram_request=8000, qos="top"))
    assert unit.startswith("spec.vramRequest: '8000' has no unit")
    assert level.startswith("spec.qos: 'top' is not a level")


def is_valid(values):
    try:
        return bool(read_amounts(values, str))
    except RequestError:
        return False


MEMORY, COMPUTE = st.sampled_from(["0", "1Gi", "4Gi"]), st.sampled_from(["0", "5", "20"])
VALID = st.just({"share": "0.5"}) | st.fixed_dictionaries(
    {},
    optional={
        "vram-request": MEMORY,
        "vram-limit": MEMORY,
        "tflops-request": COMPUTE,
        "tflops-limit": COMPUTE,
    },
).filter(is_valid)


@examples(200)
@given(VALID, VALID, MEMORY, COMPUTE)
def test_a_value_from_below_never_makes_one_from_above_invalid(asks, profile, vram, tflops):
    fields = {key.replace("-", "_"): value for key, value in profile.items()}
    [merged] = read(manifest(asks | NAMED), context(fields, vram=vram, tflops=tflops)).requests
    alone = read_amounts(asks, str)
    assert merged.share_milli == alone.share_milli
    assert merged.vram_mib >= alone.vram_mib

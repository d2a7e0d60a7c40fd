import pytest

from gpuweave.shared.api.gang import GANG, GANG_SIZE
from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.api.quota import QuotaDefaults
from gpuweave.shared.api.request import CardFilter
from gpuweave.shared.requests.reading import Context
from tests.services.webhook.manifests import container, manifest
from tests.shared.requests.pods import FUSED, GPU, asking, owned_by, read, refusal, slice_of, whole

VRAM = {"vram-request": "1Gi"}


def prefixed(values):
    return {f"tensor-fusion.ai/{key}": value for key, value in values.items()}


def fused(values, labels=None, **spec):
    return manifest(annotations=prefixed(values), labels=FUSED | prefixed(labels or {}), **spec)


CASES = {
    "amounts": (
        {"tflops-request": "10", "tflops-limit": "20", "vram-limit": "1Gi", "gpu-count": "2"},
        slice_of(count=2, vram_mib=1024, gflops=10_000, gflops_limit=20_000),
    ),
    "quantities": (
        {"tflops-request": "500m", "vram-request": "1073741824"},
        slice_of(vram_mib=1024, gflops=500),
    ),
    "zero-takes-the-limit": (
        {"tflops-request": "0", "tflops-limit": "1k", "vram-limit": "0"},
        slice_of(gflops=10**6, gflops_limit=10**6),
    ),
    "percent": (
        VRAM | {"compute-percent-request": "12.5", "compute-percent-limit": "50"},
        slice_of(vram_mib=1024, compute_milli=125, compute_limit_milli=500),
    ),
    "percent-limit": (
        {"compute-percent-limit": "50"},
        slice_of(compute_milli=500, compute_limit_milli=500),
    ),
    "tflops-beat-percent": (
        {"tflops-request": "10", "compute-percent-request": "50"},
        slice_of(gflops=10_000),
    ),
    "dedicated": (VRAM | {"dedicated-gpu": "true"}, whole()),
    "shared-is-whole": ({"isolation": "shared", "gpu-count": "2", "vendor": "NVIDIA"}, whole(2)),
    "filters": (
        VRAM | {"gpu-model": "Tesla T4", "gpu-indices": "2, 0", "gpu-count": "1"},
        slice_of(count=2, vram_mib=1024, only=CardFilter(("Tesla T4",), indices=(0, 2))),
    ),
}


@pytest.mark.parametrize(("values", "expected"), CASES.values(), ids=CASES)
def test_amounts(values, expected):
    reading = read(fused(values))
    assert (reading.requests, reading.warnings) == ((expected,), ())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param({}, whole(2, "b"), id="whole"),
        pytest.param(VRAM, slice_of("b", count=2, vram_mib=1024, compute_milli=1000), id="memory"),
        pytest.param({"tflops-request": "1"}, slice_of("b", count=2, gflops=1000), id="compute"),
        pytest.param(VRAM | {"gpu-count": "1"}, slice_of("b", vram_mib=1024), id="own-count"),
    ],
)
def test_resources_give_the_count_and_the_containers(values, expected):
    reading = read(fused(values, containers=[container("a"), asking({GPU: 2}, "b")]))
    assert (reading.requests, reading.taken_resources) == ((expected,), {GPU})


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param({}, slice_of(count=2, vram_mib=8192, gflops=5000), id="tflops"),
        pytest.param(
            {"compute-percent-request": "10"},
            slice_of(count=2, vram_mib=8192, compute_milli=100),
            id="percent-hides-tflops",
        ),
    ],
)
def test_profile_and_defaults_fill_in(values, expected):
    profiles = {"p": ProfileSpec(gpu_count=2, tflops_request=5, qos="low")}
    context = Context(True, profile=profiles.get, defaults=QuotaDefaults("8Gi", 1))
    reading = read(fused(values | {"workload-profile": "p"}), context)
    assert (reading.requests, reading.qos) == ((expected,), "low")


def test_rollout_port_and_qos():
    reading = read(
        fused(
            VRAM | {"enabled-replicas": "3", "qos": "high"},
            {"host-port": "auto", "port-name": "http"},
            containers=[container(ports=[{"name": "http", "containerPort": 80}])],
        )
    )
    assert (reading.enabled_replicas, reading.port_name, reading.qos) == (3, "http", "high")


@pytest.mark.parametrize("size_key", ["gang-min-members", "enabled-replicas"])
def test_a_gang_is_named_after_its_controller(size_key):
    written = read(owned_by("Job", fused(VRAM | {"gang-enabled": "true", size_key: "4"})))
    assert (written.annotations[GANG], written.annotations[GANG_SIZE]) == ("job-train", "4")


@pytest.mark.parametrize(
    ("key", "value"),
    [("is-local-gpu", "false"), ("gpupool", "a"), ("autoscale", "true"), ("vram-limit", "2Gi")],
)
def test_warnings(key, value):
    [warning] = read(fused(VRAM | {key: value})).warnings
    assert warning.startswith(f"tensor-fusion.ai/{key}: '{value}' is ")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("vram-request", "8000"),
        ("vram-request", "lots"),
        ("vram-limit", "1Mi"),
        ("gpu-count", "-1"),
        ("gpu-indices", "abc"),
        ("inject-container", ""),
        ("compute-percent-request", "101"),
        ("isolation", "hard"),
        ("isolation", "partitioned"),
        ("vendor", "AMD"),
        ("workload", "w"),
        ("workload-profile", "missing"),
        ("gang-enabled", "true"),
        ("gang-min-members", "2"),
    ],
)
def test_refusals(key, value):
    assert refusal(fused(VRAM | {key: value})).startswith(f"tensor-fusion.ai/{key}: '{value}' ")


def test_annotations_need_the_label_and_the_label_needs_an_amount():
    assert read(manifest(annotations=prefixed(VRAM))) is None
    assert "no GPU is asked for" in refusal(fused({}))

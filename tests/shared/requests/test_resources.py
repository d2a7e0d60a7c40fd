"""The dialects that ask through resources: plain, HAMi, qGPU and elastic-gpu."""

import pytest

from gpuweave.shared.api.request import CardFilter
from tests.shared.requests.pods import GPU, GPUMEM, pod_asking, read, refusal, slice_of, whole

PERCENT, CORES = "nvidia.com/gpumem-percentage", "nvidia.com/gpucores"
Q_CORE, Q_MEMORY = "tke.cloud.tencent.com/qgpu-core", "tke.cloud.tencent.com/qgpu-memory"
GREEDY = f"{Q_CORE}-greedy"
E_CORE, E_MEMORY = "elasticgpu.io/gpu-core", "elasticgpu.io/gpu-memory"


def capped(milli, **fields):
    return slice_of(compute_milli=milli, compute_limit_milli=milli, **fields)


CASES = {
    "plain": ({GPU: 2}, whole(2)),
    "hami-memory": ({GPU: 2, GPUMEM: "3k"}, slice_of(count=2, vram_mib=3000)),
    "hami-memory-beats-percentage": ({GPUMEM: 100, PERCENT: 50}, slice_of(vram_mib=100)),
    "hami-percentage": ({PERCENT: 50, GPUMEM: 0}, slice_of(vram_milli=500)),
    "hami-all-memory": ({PERCENT: 100}, whole()),
    "hami-cores-take-all-memory": ({CORES: 30}, capped(300, vram_milli=1000)),
    "hami-no-cores": ({GPU: 1, CORES: 0}, slice_of(vram_milli=1000)),
    "hami-cores-above-100": ({GPUMEM: 100, CORES: 150}, capped(1000, vram_mib=100)),
    "qgpu": ({Q_CORE: 30, Q_MEMORY: 5}, capped(300, vram_mib=5120)),
    "qgpu-memory": ({Q_MEMORY: 5}, slice_of(vram_mib=5120)),
    "qgpu-whole": ({Q_CORE: 200, Q_MEMORY: 5}, whole(2)),
    "qgpu-totals": ({Q_CORE: 160, Q_MEMORY: 60}, capped(800, count=2, vram_mib=30720)),
    "elastic": ({E_CORE: 20, E_MEMORY: 256}, capped(200, vram_mib=256)),
    "elastic-com": ({"elasticgpu.com/gpu-memory": 256}, slice_of(vram_mib=256)),
    "elastic-whole": ({E_CORE: 200, E_MEMORY: 256}, whole(2)),
    "plain-and-elastic-agree": ({E_CORE: 100, GPU: 1}, whole()),
}


@pytest.mark.parametrize(("limits", "expected"), CASES.values(), ids=CASES)
def test_each_has_its_own_units_and_defaults(limits, expected):
    reading = read(pod_asking(limits))
    assert reading.requests == (expected,)
    assert (reading.taken_resources, reading.warnings) == (set(limits), ())


@pytest.mark.parametrize("limits", [{GPU: 0}, {GPU: 0, GPUMEM: 10}, {Q_CORE: 0}, {E_CORE: 0}])
def test_zero_is_no_gpu(limits):
    assert read(pod_asking(limits)) is None


WARNINGS = {
    "priority": ({GPU: 1, "nvidia.com/priority": 0}, {}, whole(), "priority: '0' is ignored"),
    "policy": ({GPU: 1}, {"hami.io/gpu-scheduler-policy": "mutex"}, whole(), "is ignored"),
    "greedy": (
        {GREEDY: 40, Q_MEMORY: 1},
        {},
        slice_of(vram_mib=1024, compute_limit_milli=400),
        "only caps compute",
    ),
    "remainder": ({E_CORE: 150}, {}, whole(), "counts as 100"),
    "core-alone": ({E_CORE: 20}, {}, capped(200), "20% of the card's memory"),
}


@pytest.mark.parametrize(
    ("limits", "annotations", "expected", "says"), WARNINGS.values(), ids=WARNINGS
)
def test_warnings(limits, annotations, expected, says):
    reading = read(pod_asking(limits, annotations=annotations))
    [warning] = reading.warnings
    assert says in warning
    assert reading.requests == (expected,)


REFUSALS = {
    "too-many": ({GPU: 65}, {}, "from 0 to 64"),
    "unit": ({GPU: 1, GPUMEM: "4Gi"}, {}, "4096 for 4Gi"),
    "percentage": ({PERCENT: 101}, {}, "from 0 to 100"),
    "mig-mode": ({GPU: 1}, {"nvidia.com/vgpu-mode": "mig"}, "neither MIG nor MPS"),
    "numa": ({GPU: 2}, {"nvidia.com/numa-bind": "true"}, "several cards"),
    "mutex": ({GPUMEM: 1}, {"hami.io/gpu-scheduler-policy": "binpack, mutex"}, "whole card"),
    "qgpu-unit": ({Q_MEMORY: "4Gi"}, {}, "number of GiB"),
    "greedy-alone": ({GREEDY: 40}, {}, "reserves nothing"),
    "two-domains": ({E_MEMORY: 1, "elasticgpu.com/gpu-memory": 2}, {}, "disagrees"),
    "beside-mig": ({GPU: 1, "nvidia.com/mig-1g.5gb": 1}, {}, "device plugin"),
}


@pytest.mark.parametrize(("limits", "annotations", "says"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(limits, annotations, says):
    assert says in refusal(pod_asking(limits, annotations=annotations))


def test_filters_are_trimmed_lists_and_blank_is_none():
    annotations = {
        "nvidia.com/use-gputype": "A10, v100",
        "nvidia.com/nouse-gputype": "A100",
        "nvidia.com/use-gpuuuid": " ",
        "nvidia.com/nouse-gpuuuid": "GPU-1,GPU-2,",
        "nvidia.com/vgpu-mode": "hami-core",
        "nvidia.com/numa-bind": "true",
    }
    only = CardFilter(
        model_parts=("A10", "v100"), not_model_parts=("A100",), not_uuids=("GPU-1", "GPU-2")
    )
    assert read(pod_asking({GPU: 1}, annotations=annotations)).requests == (whole(only=only),)

import pytest

from tests.services.webhook.manifests import container, manifest
from tests.shared.requests.pods import read, refusal, slice_of


def kai_pod(annotations, **options):
    return manifest(
        annotations=annotations,
        schedulerName="kai-scheduler",
        initContainers=[container("init")],
        containers=[container("main"), container("other")],
        **options,
    )


CASES = {
    "fraction": ({"gpu-fraction": "0.5"}, slice_of(vram_milli=500)),
    "tiny": ({"gpu-fraction": "0.00001"}, slice_of(vram_milli=1)),
    "memory": ({"gpu-memory": "2000"}, slice_of(vram_mib=2000)),
    "cards": ({"gpu-memory": "1", "gpu-fraction-num-devices": "2"}, slice_of(count=2, vram_mib=1)),
    "container": (
        {"gpu-fraction": ".25", "gpu-fraction-container-name": "init"},
        slice_of("init", vram_milli=250),
    ),
}


@pytest.mark.parametrize(("annotations", "expected"), CASES.values(), ids=CASES)
def test_amounts_are_memory_alone(annotations, expected):
    assert read(kai_pod(annotations)).requests == (expected,)


REFUSALS = {
    "one": ({"gpu-fraction": "1"}, "between 0 and 1"),
    "percent": ({"gpu-fraction": "50%"}, "takes no unit"),
    "unit": ({"gpu-memory": "2k"}, "digits alone"),
    "zero": ({"gpu-memory": "0"}, "digits alone"),
    "both": ({"gpu-memory": "1", "gpu-fraction": "0.5"}, "both set memory"),
    "count-alone": ({"gpu-fraction-num-devices": "2"}, "asks for nothing alone"),
    "container": ({"gpu-memory": "1", "gpu-fraction-container-name": "x"}, "the pod lacks"),
}


@pytest.mark.parametrize(("annotations", "says"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(annotations, says):
    assert says in refusal(kai_pod(annotations))


def test_a_queue_is_ignored_with_a_warning():
    [warning] = read(kai_pod({"gpu-memory": "1"}, labels={"kai.scheduler/queue": "a"})).warnings
    assert warning.startswith("kai.scheduler/queue: 'a' is ignored")

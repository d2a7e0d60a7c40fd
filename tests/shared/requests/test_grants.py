import pytest

from tests.services.webhook.manifests import container, manifest
from tests.shared.requests.pods import GPU, GPUMEM, asking, read, refusal, slice_of, whole


def mib(name, amount, count=1, **fields):
    return asking({GPU: count, GPUMEM: amount}, name, **fields)


CASES = {
    "a-grant-each": (
        [],
        [mib("a", 10), container("none"), mib("b", 1)],
        [slice_of("a", vram_mib=10), slice_of("b", vram_mib=1)],
    ),
    "init-containers-peak": (
        [mib("i", 10), mib("j", 10), mib("k", 10)],
        [mib("a", 4)],
        [slice_of("a i j k", vram_mib=10)],
    ),
    "init-containers-alone": (
        [mib("i", 1), mib("j", 2)],
        [container()],
        [slice_of("i j", vram_mib=2)],
    ),
    "the-grant-that-grows-least": (
        [mib("i", 9)],
        [mib("a", 4), mib("b", 10)],
        [slice_of("a", vram_mib=4), slice_of("b i", vram_mib=10)],
    ),
    "a-sidecar-lends-nothing": (
        [mib("s", 10, restartPolicy="Always"), mib("i", 8)],
        [mib("a", 4)],
        [slice_of("a i", vram_mib=8), slice_of("s", vram_mib=10)],
    ),
    "only-the-borrowed-card-grows": (
        [mib("i", 20)],
        [mib("a", 1, count=4)],
        [slice_of("a i", vram_mib=20), slice_of("a", count=3, vram_mib=1)],
    ),
    "cards-beyond": (
        [asking({GPU: 3}, "i")],
        [asking({GPU: 1}, "a"), mib("b", 4)],
        [whole(1, "a i"), whole(1, "b i"), whole(1, "i")],
    ),
    "memory-in-two-units": (
        [mib("i", 8)],
        [asking({"tke.cloud.tencent.com/qgpu-core": 30}, "a")],
        [slice_of("a i", vram_mib=8, vram_milli=300, compute_milli=300)],
    ),
}


@pytest.mark.parametrize(("first", "containers", "expected"), CASES.values(), ids=CASES)
def test_grants(first, containers, expected):
    assert list(read(manifest(initContainers=first, containers=containers)).requests) == expected


def test_a_pod_has_at_most_sixteen_grants():
    containers = [mib(f"c{number}", 1) for number in range(17)]
    assert len(read(manifest(containers=containers[:16])).requests) == 16
    assert "need 17 grants" in refusal(manifest(containers=containers))

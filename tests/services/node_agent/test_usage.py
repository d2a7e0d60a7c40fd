import pytest

from gpuweave.services.node_agent.reading import Process
from gpuweave.services.node_agent.usage import Use, trespassers, usage_of
from gpuweave.shared.api.grant import Slice, encode_grant
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.names import ALLOCATION
from gpuweave.shared.api.pod import Pod, PodSpec, PodStatus


def use(name, cap, used, card="x", **metadata):
    return Use(ObjectMeta(name=name, uid=name, **metadata), card, cap, used)


CASES = {
    "at-the-cap": ([use("a", 50, 50), use("b", 50, 50)], ""),
    "excess-fits-in-ungranted-memory": ([use("a", 30, 50), use("b", 50, 0)], ""),
    "one-mib-into-an-idle-grant": ([use("a", 30, 51), use("b", 50, 0)], "a"),
    "alone": ([use("a", 30, 101)], ""),
    "neighbour-on-another-card": ([use("a", 30, 90), use("b", 50, 0, "y")], ""),
    "largest-excess-is-enough": ([use("a", 20, 30), use("b", 20, 40), use("c", 40, 0)], "b"),
    "both-must-go": ([use("a", 10, 30), use("b", 10, 40), use("c", 80, 0)], "ba"),
    "one-is-already-leaving": (
        [use("a", 20, 30), use("b", 20, 40, deletion_timestamp="now"), use("c", 40, 0)],
        "",
    ),
    "oversubscribed-within-caps": ([use("a", 80, 70), use("b", 80, 30)], ""),
    "oversubscribed-over-cap": ([use("a", 80, 81), use("b", 80, 0)], "a"),
    "going-frees-its-other-card": (
        [use("a", 50, 70), use("b", 50, 0), use("a", 50, 0, "y"), use("c", 50, 60, "y")],
        "a",
    ),
    "unlisted-card": ([use("a", 50, 70, "z"), use("b", 50, 0, "z")], ""),
}


@pytest.mark.parametrize(("uses", "doomed"), CASES.values(), ids=CASES)
def test_trespassers(uses, doomed):
    assert "".join(one.pod.name for one in trespassers(uses, {"x": 100, "y": 100})) == doomed


def pod(name, grant, phase="Running"):
    metadata = ObjectMeta(name=name, uid=name, annotations={ALLOCATION: grant})
    return Pod(metadata, PodSpec(), PodStatus(phase))


def test_a_pods_processes_and_slices_add_up_and_the_rest_have_no_grant():
    grant = encode_grant([Slice("x", 10, 0), Slice("x", 20, 0)])
    pods = pod("a", grant), pod("ended", grant, "Succeeded"), pod("garbled", "{")
    granted = [Process(1, "x", "a", 5, 70), Process(2, "x", "a", 6, 70)]
    strays = [Process(1, "y", "a", 1), *(Process(3, "x", p, 1) for p in ("", "ended", "garbled"))]
    assert usage_of(pods, granted + strays) == ([Use(pods[0].metadata, "x", 30, 11, 100)], strays)

import pytest

from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.expansion.drain import plan_drain, warm_cards_left
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.plan import Member
from tests.support.builders import GIB, fleet_of, holder, machine, stored_pod


def running(gib, *others, **spec):
    """A pod on n1, and the fleet."""
    pod = stored_pod("p", GpuRequest(vram_mib=gib * GIB), **spec)
    held = pod_holder(pod, "n1", (Slice("GPU-n1-0", gib * GIB, 0),))
    return [Member(pod, demand_of(pod))], fleet_of(machine(labels={"disk": "ssd"}), held, *others)


SPLIT = machine("n2", 2), holder("n2", 0, 10 * GIB), holder("n2", 1, 10 * GIB)


@pytest.mark.parametrize(
    ("gib", "others", "spec", "drains"),
    [
        pytest.param(10, SPLIT, {}, False, id="12-free-but-split-6-and-6"),
        pytest.param(6, SPLIT, {}, True, id="fits-one-card"),
        pytest.param(6, SPLIT, {"nodeSelector": {"disk": "ssd"}}, False, id="selector"),
        pytest.param(6, (), {}, False, id="no-other-node"),
    ],
)
def test_a_node_drains_only_if_its_pods_fit_elsewhere(gib, others, spec, drains):
    members, fleet = running(gib, *others, **spec)
    holders = dict(fleet.holders)

    assert plan_drain(fleet, "n1", members) is drains
    assert (fleet.holders, fleet.nodes["n1"].closed) == (holders, False)


def test_a_closed_node_stays_closed():
    members, fleet = running(6, *SPLIT)
    fleet.set_closed("n1", True)

    assert plan_drain(fleet, "n1", members)
    assert fleet.nodes["n1"].closed


@pytest.mark.parametrize(("warm", "drains"), [(1, True), (2, False)])
def test_drained_pods_do_not_take_the_warm_cards(warm, drains):
    members, fleet = running(6, machine("n2", 2))

    assert plan_drain(fleet, "n1", members, {"default": warm}) is drains


def test_warm_cards_are_those_that_could_be_granted_whole():
    fleet = fleet_of(
        machine("n1", [{}, {}, {"healthy": False}]),
        holder("n1", vram=1),
        machine("n2", 2),
        machine("other", pool="vision"),
        machine("cordoned", cordoned=True),
        machine("down", ready=False),
    )

    assert [warm_cards_left(fleet, "default", without) for without in ("", "n2")] == [3, 1]

import pytest

from gpuweave.services.node_agent.inventory import cards_to_list, upgrade_label
from gpuweave.shared.api.gpu_node import CardSpec


def card(index=0, **fields):
    return CardSpec("GPU-a", index, "Tesla T4", 15360, **fields)


DEAD = card(healthy=False, fault="Xid 79")
CASES = {
    "new": ([], [card()], {}, [card()]),
    "vanished": ([card()], [], {}, []),
    "fault": ([card()], [card()], {"GPU-a": "Xid 79"}, [DEAD]),
    "fault-as-it-vanishes": ([card()], [], {"GPU-a": "Xid 79"}, [DEAD]),
    "mark-stays": ([DEAD], [card()], {}, [DEAD]),
    "mark-stays-while-away": ([DEAD], [], {}, [DEAD]),
    "first-fault-stays": ([DEAD], [card()], {"GPU-a": "Xid 48"}, [DEAD]),
    "cleared": ([card(fault="Xid 79")], [card()], {}, [card()]),
    "cleared-while-away": ([card(fault="Xid 79")], [], {}, []),
    "marked-by-hand": ([card(healthy=False)], [card()], {}, [card(healthy=False)]),
    "rating-stays-as-index-moves": ([card(tflops=50)], [card(3)], {}, [card(3, tflops=50)]),
}


@pytest.mark.parametrize(("listed", "found", "faults", "wanted"), CASES.values(), ids=CASES)
def test_cards_to_list(listed, found, faults, wanted):
    assert list(cards_to_list(listed, found, faults)) == wanted


@pytest.mark.parametrize(
    ("key", "value", "lets_go"),
    [
        ("gpu.deploy.dcgm", "paused-for-driver-upgrade", True),
        ("gpu.deploy.client", "mine_paused-for-driver-upgrade", True),
        ("gpu.deploy.device-plugin", "false", False),
        ("gpu-driver-upgrade-state", "pod-restart-required", True),
        ("gpu-driver-upgrade-state", "upgrade-required", False),
        ("gpu-driver-upgrade-state", "upgrade-done", False),
    ],
)
def test_upgrade_label(key, value, lets_go):
    assert bool(upgrade_label({f"nvidia.com/{key}": value})) == lets_go

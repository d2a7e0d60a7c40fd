import inspect
import re

import pynvml
import pytest
from msgspec import convert, to_builtins
from msgspec.structs import replace

from gpuweave.sandbox.hardware import SimulatedCard, SimulatedProcess
from gpuweave.sandbox.nvml import SimulatedNvml
from gpuweave.services.node_agent.nvml import Nvml, NvmlFailure, host_cgroup, pod_uid
from gpuweave.services.node_agent.reading import Process
from gpuweave.shared.api.gpu_node import CardSpec

UID = "0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab"


def card(number, **fields):
    return SimulatedCard(f"GPU-{number}", "Tesla T4", 15360, **fields)


def simulated(*cards):
    library = SimulatedNvml(cards)
    return library, Nvml(library, library.cgroup_of)


def has_a_card():
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    count = pynvml.nvmlDeviceGetCount()
    pynvml.nvmlShutdown()
    return count > 0


HAS_A_CARD = has_a_card()
REAL = pytest.param(Nvml, id="real", marks=pytest.mark.skipif(not HAS_A_CARD, reason="no card"))
SIMULATED = pytest.param(lambda: simulated(card(0, link=1), card(1, link=1))[1], id="simulated")


@pytest.mark.parametrize("make", [SIMULATED, REAL])
def test_the_contract(make):
    nvml = make()
    first = nvml.read()
    assert first.cards or first.left_out
    assert all("MIG mode" in reason for reason in first.left_out)
    assert len({one.uuid for one in first.cards}) == len(first.cards)
    for one in first.cards:
        assert convert(to_builtins(one), CardSpec) == one
        assert re.fullmatch(r"GPU-[0-9a-f-]+", one.uuid)
        assert one.vram_mib > 1024
        assert one.link is None or sum(other.link == one.link for other in first.cards) > 1
    assert {process.uuid for process in first.processes} <= {one.uuid for one in first.cards}
    assert nvml.xids() == []
    nvml.close()
    assert nvml.read().cards == first.cards
    nvml.close()


@pytest.mark.parametrize("name", [name for name in vars(SimulatedNvml) if name.startswith("nvml")])
def test_the_simulation_takes_the_arguments_that_pynvml_does(name):
    ours = inspect.signature(getattr(SimulatedNvml(), name))
    assert len(ours.parameters) == len(inspect.signature(getattr(pynvml, name)).parameters)


@pytest.mark.skipif(HAS_A_CARD, reason="a driver is present")
def test_a_machine_without_a_driver_is_a_clear_failure():
    nvml = Nvml()
    with pytest.raises(NvmlFailure, match="NVML fails: "):
        nvml.read()
    assert nvml.xids() == []
    nvml.close()


def test_inventory():
    _, nvml = simulated(
        card(0, link="a", numa=0),
        card(1, mig=True),
        card(2, link="b", numa=70),
        card(3, link="a"),
        card(4, lost=True),
    )
    reading = nvml.read()
    assert [(c.index, c.vram_mib, c.link, c.numa) for c in reading.cards] == [
        (0, 15360, 0, 0),
        (2, 15360, None, 70),
        (3, 15360, 0, None),
    ]
    assert reading.left_out == (
        "card 1 (GPU-1) is in MIG mode",
        "card 4 cannot be read: GPU is lost",
    )


def test_losing_every_card_at_once_is_a_failure_of_nvml():
    with pytest.raises(NvmlFailure):
        simulated(card(0, lost=True), card(1, lost=True))[1].read()


def test_the_xid_of_a_lost_card_names_it_once():
    library, nvml = simulated(card(0), card(1))
    nvml.read()
    library.cards = card(0), replace(card(1), lost=True, xids=(13, 79))
    assert nvml.xids() == [("GPU-1", 13), ("GPU-1", 79)]
    assert nvml.xids() == []


def test_closing_lets_go_of_the_driver():
    library, nvml = simulated(card(0))
    nvml.read()
    nvml.read()
    assert library.users == 1
    nvml.close()
    nvml.close()
    assert library.users == 0


def test_processes_are_traced_to_pods_and_counted_once():
    processes = SimulatedProcess(7, 100, UID, 30), SimulatedProcess(8, 50)
    library, nvml = simulated(card(0, processes=processes))
    library.nvmlDeviceGetGraphicsRunningProcesses = library.nvmlDeviceGetComputeRunningProcesses
    assert nvml.read().processes == (Process(7, "GPU-0", UID, 100, 30), Process(8, "GPU-0", "", 50))


CGROUPS = {
    "cgroupfs-v1": (f"4:memory:/kubepods/burstable/pod{UID}/1f2e\n", UID),
    "systemd-v2-from-a-container": (
        f"0::/../../kubepods-besteffort-pod{UID.replace('-', '_')}.slice/crio-1f2e.scope\n",
        UID,
    ),
    "host": ("0::/system.slice/podman.service\n", ""),
    "ended": (host_cgroup(1 << 30), ""),
}


@pytest.mark.parametrize(("cgroup", "uid"), CGROUPS.values(), ids=CGROUPS)
def test_pod_uid(cgroup, uid):
    assert pod_uid(cgroup) == uid


@pytest.mark.parametrize(
    ("code", "kept"),
    [(pynvml.NVML_ERROR_INSUFFICIENT_SIZE, [0, 1]), (pynvml.NVML_ERROR_GPU_IS_LOST, [1])],
    ids=["list-grew", "lost"],
)
def test_a_failed_process_list_drops_only_a_lost_card(code, kept):
    library, nvml = simulated(card(0), card(1, processes=(SimulatedProcess(8, 50),)))
    errors = [pynvml.NVMLError(code)]

    def fail_once(_):
        if errors:
            raise errors.pop()
        return []

    library.nvmlDeviceGetGraphicsRunningProcesses = fail_once
    reading = nvml.read()
    assert [one.index for one in reading.cards] == kept
    assert [process.pid for process in reading.processes] == [8]

import json

from gpuweave.sandbox.audit import check
from gpuweave.shared.api import names

NODES = [{"metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": "2", "pods": "9"}}}]
GPU_NODES = [{"metadata": {"name": "n1"}, "spec": {"gpus": [{"uuid": "A", "vramMiB": 100}]}}]


def pod(vram, cpu="1", phase="Running", uuid="A"):
    allocation = json.dumps([{"uuid": uuid, "vramMiB": vram, "computeMilli": 0}])
    return {
        "metadata": {"name": "p", "annotations": {names.ALLOCATION: allocation}},
        "spec": {"nodeName": "n1", "containers": [{"resources": {"requests": {"cpu": cpu}}}]},
        "status": {"phase": phase},
    }


def test_a_full_card_and_finished_pods_are_no_fault():
    assert check([pod(60), pod(40), pod(99, phase="Failed")], NODES, GPU_NODES).faults == []


def test_an_overfilled_card_or_node_and_an_unknown_card_are_found():
    pods = [pod(60), pod(41), pod(1, "500m", uuid="B")]

    assert check(pods, NODES, GPU_NODES).faults == [
        "n1: cpu is 2.5 of 2",
        "n1: A vramMiB is 101 of 100",
        "n1: B vramMiB is 1 of 0",
    ]

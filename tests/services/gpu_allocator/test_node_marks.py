import asyncio
import secrets
from contextlib import asynccontextmanager

import pytest

from gpuweave.services.gpu_allocator.node_marks import MARKS, OUR_MARKS, NodeMarks, marked, unmarked
from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.node import NODES
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.lease import Leadership
from tests.support.builders import fleet_of, holder
from tests.support.world import eventually

KARPENTER, AUTOSCALER = MARKS
BOTH = {KARPENTER: "true", AUTOSCALER: "true", OUR_MARKS: ",".join(MARKS)}
ONE = {AUTOSCALER: "true", OUR_MARKS: AUTOSCALER}

CASES = {
    "no marks": ({}, BOTH, {}),
    "ours": (BOTH, BOTH, {}),
    "an operator's": ({KARPENTER: "true"}, {**ONE, KARPENTER: "true"}, {KARPENTER: "true"}),
    "ours, overruled": (
        {**BOTH, KARPENTER: "false"},
        {**ONE, KARPENTER: "false"},
        {KARPENTER: "false"},
    ),
    "all an operator's": (dict.fromkeys(MARKS, "true"),) * 3,
    "a list that names a stranger": (
        {"x": "true", OUR_MARKS: "x"},
        {**BOTH, "x": "true"},
        {"x": "true"},
    ),
}


@pytest.mark.parametrize(("before", "busy", "empty"), CASES.values(), ids=CASES)
def test_only_our_own_marks_change(before, busy, empty):
    def after(decide, annotations):
        return {k: v for k, v in {**annotations, **decide(annotations)}.items() if v is not None}

    assert after(marked, before) == busy
    assert after(unmarked, before) == after(unmarked, busy) == empty


@pytest.fixture
async def kube(control_plane):
    async with await Kube.connect(control_plane.kubeconfig) as client:
        yield client
        await client.delete(NODES.path())


@asynccontextmanager
async def running(kube, fleet, linger):
    """Yields the observer, its Lease, and a list that grows with each write."""
    writes = []
    leadership = Leadership(kube, "default", f"marks-{secrets.token_hex(4)}", clock=lambda: 0)
    await leadership.acquire()
    marks = NodeMarks(kube, fleet, leadership, Pace(1000, lambda: writes.append(1)), linger)
    task = asyncio.create_task(marks.run())
    try:
        yield marks, leadership, writes
    finally:
        task.cancel()
        await asyncio.wait([task])


async def annotations_become(kube, name, expected):
    async def check():
        assert (await kube.get(NODES.path(name=name), KubeObject)).metadata.annotations == expected
        return True

    await eventually(check)


async def test_a_new_leader_mends_every_node_and_unmarks_one_that_empties(kube):
    for name, annotations in {"left": BOTH, "busy": {}, "right": BOTH, "cpu": {}}.items():
        await kube.create(NODES.path(), {"metadata": {"name": name, "annotations": annotations}})
    leaving = holder("busy", vram=1)
    fleet = fleet_of(leaving, holder("right", vram=1), holder("cpu"))

    async with running(kube, fleet, 0.1) as (marks, _, writes):
        await annotations_become(kube, "busy", BOTH)
        await annotations_become(kube, "left", {})
        marks.holder_changed(fleet.remove(leaving.id), None)
        await annotations_become(kube, "busy", {})
        await asyncio.sleep(0.2)

    assert len(writes) == 3


async def test_a_node_that_is_briefly_empty_or_has_no_leader_is_not_written(kube):
    await kube.create(NODES.path(), {"metadata": {"name": "n1", "annotations": BOTH}})
    await kube.create(NODES.path(), {"metadata": {"name": "n2"}})
    fleet = fleet_of()

    async with running(kube, fleet, 60) as (marks, leadership, writes):
        await asyncio.sleep(0.3)
        await leadership.release(clean=False)
        fleet.add(late := holder("n2", vram=1))
        marks.holder_changed(None, late)
        await asyncio.sleep(0.2)

    assert writes == []

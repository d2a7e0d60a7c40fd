from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from gpuweave.services.gpu_allocator import claims
from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.scheduler import Scheduler
from gpuweave.shared.api import names
from gpuweave.shared.api.gpu_messages import AllocateRequest, ClaimRef, Wanted
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.machine import CLAIM_SLOTS
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.unsupported import MOST_KEYS
from tests.support.builders import container, machine, stored_pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def cluster():
    cluster = Cluster(None, "system")
    cluster.fleet.set_machine("n1", machine(more={CLAIM_SLOTS: 512}))
    return cluster


async def test_claims_are_bounded_in_a_namespace_and_in_all(cluster, monkeypatch):
    monkeypatch.setattr(claims, "MOST_CLAIMS_A_NAMESPACE", 2)
    monkeypatch.setattr(claims, "MOST_CLAIMS", 3)
    desk = claims.Claims(cluster, PoolPolicies(), AsyncMock(), None, Mock())

    async def allocate(namespace, name):
        await desk.allocate(AllocateRequest(name, namespace, request=Wanted(vram="1Gi")))

    for name in "aab":
        await allocate("red", name)
    with pytest.raises(BusError, match="a namespace may hold 2 claims"):
        await allocate("red", "c")
    await allocate("blue", "a")
    with pytest.raises(BusError, match="the fleet may hold 3 claims"):
        await allocate("blue", "b")
    await desk.release(ClaimRef("a", "red"))
    await allocate("red", "c")


@pytest.mark.parametrize(
    "spec",
    [
        lambda keys: {"nodeSelector": dict.fromkeys(keys, "x")},
        lambda keys: {"topologySpreadConstraints": [{"topologyKey": key} for key in keys]},
        lambda keys: {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": k} for k in keys]}}},
        lambda keys: {"containers": [container(**dict.fromkeys(keys, "1"))]},
    ],
    ids=["selector", "spread", "affinity", "resources"],
)
def test_a_pod_may_name_only_so_many_labels_and_resources(spec):
    keys = [f"k{number}" for number in range(MOST_KEYS + 1)]

    demand_of(stored_pod(**spec(keys[:-1])))
    with pytest.raises(ValueError, match=f"limit of {MOST_KEYS} different"):
        demand_of(stored_pod(**spec(keys)))


async def test_a_pod_on_which_the_scheduler_fails_holds_up_no_other(cluster):
    policy, started = PoolPolicies(), []
    backlog = Backlog(cluster, policy)
    cluster.observers.append(backlog)
    for name, vram in (("bad", 1 << 20), ("good", 1)):
        pod = stored_pod(name, GpuRequest(vram_mib=vram, containers=("main",)))
        cluster.pods._store(f"default/{name}", pod)
    planner = Mock(**{"decide.side_effect": OverflowError})
    binder = SimpleNamespace(start=started.extend)
    scheduler = Scheduler(cluster, backlog, policy, planner, binder, Mock(), "")

    while head := backlog.queue.first():
        scheduler.decide(head)

    assert [(d.key, names.ALLOCATION in d.annotations) for d in started] == [("default/good", True)]
    assert "failed on this pod" in backlog.bind_failures["bad"]

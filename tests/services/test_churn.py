"""What a process keeps of objects that have gone. No loop runs, as in a standby."""

import gc
from collections import deque

import pytest

from gpuweave.services.controller.cards import Cards
from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.services.controller.view import FleetView
from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.reservations import Reservations
from gpuweave.services.gpu_allocator.starvation import Starvation
from gpuweave.shared.api import names
from gpuweave.shared.api.gang import GANG, GANG_SIZE
from gpuweave.shared.api.grant import Slice, encode_grant
from gpuweave.shared.api.meta import CONFIG_MAPS, KubeObject
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.pool_policies import PoolPolicies
from tests.support.builders import machine, stored_pod


def names_kept(*roots):
    seen, found, todo = set(), set(), list(roots)
    while todo:
        item = todo.pop()
        if isinstance(item, str) and "churned" in item:
            found.add(item)
        elif id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, dict):
                todo += [*item, *item.values()]
            elif isinstance(item, list | set | tuple | deque):
                todo += item
            elif type(item).__module__.startswith("gpuweave") and not callable(item):
                todo += [vars(item)] if hasattr(item, "__dict__") else gc.get_referents(item)
    return found


@pytest.mark.parametrize("node_goes_first", [True, False])
async def test_the_allocator_forgets_nodes_pods_and_gangs(node_goes_first):
    cluster = Cluster(None, "system")
    backlog = Backlog(cluster, PoolPolicies())
    kept = Reservations(cluster.fleet, backlog)
    cluster.observers += [backlog, kept, Starvation(cluster.fleet, backlog, kept, 1)]

    def pod(name, version, **spec):
        notes = {GANG: name, GANG_SIZE: "1", names.ALLOCATION: encode_grant([Slice("GPU", 1, 0)])}
        metadata = {"annotations": notes, "resourceVersion": version}
        return stored_pod(name, GpuRequest(vram_mib=1), metadata=metadata, **spec)

    for name in (f"churned-{number}" for number in range(300)):
        cluster._set_machine(name, machine(name))
        cluster.pods._store(f"default/{name}", pod(name, "1"))
        cluster.pods._store(f"default/{name}", pod(name, "2", nodeName=name))
        assert name in names_kept(cluster.fleet.holders)
        if node_goes_first:
            cluster._set_machine(name, None)
        cluster.pods._store(f"default/{name}", None)
        cluster._set_machine(name, None)

    # The queue sweeps its stale entries, each with a UID and a key, at 64.
    assert len(names_kept(cluster)) <= 3 * 66


async def test_the_controller_forgets_nodes_and_keys():
    view = FleetView()
    cards = Cards(None, None, view)
    reconciler = Reconciler(None, CONFIG_MAPS, KubeObject, None)

    view.set_machine("churned", machine("churned"))
    view.set_machine("churned", None)
    reconciler.requeue("churned")

    assert names_kept(view, cards, reconciler) == set()

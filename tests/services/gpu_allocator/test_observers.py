from unittest.mock import Mock

import pytest

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.ledger import Ledger
from gpuweave.shared.api.gang import GANG, GANG_SIZE
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.pool_policies import PoolPolicies
from tests.support.builders import machine, stored_pod


@pytest.mark.parametrize("last", ["pod", "closure"])
def test_a_key_is_removed_with_the_last_thing_on_a_deleted_node(last):
    cluster = Cluster(None, "system")
    cluster._set_machine("n1", machine())
    cluster.pods._store("default/p", stored_pod(nodeName="n1"))
    cluster.set_closed("n1", last == "closure")
    cluster._set_machine("n1", None)
    ledger = Ledger(Mock(), cluster.fleet, Mock())
    cluster.observers.append(ledger)

    cluster.pods._store("default/p", None)
    if last == "closure":
        assert ledger._keys.settled_revision("n1") is not None
        cluster.set_closed("n1", False)

    assert ledger._keys.settled_revision("n1") is None
    assert ledger._encode("n1") is None


@pytest.mark.parametrize("stays_in_gang", [True, False])
async def test_a_waiting_member_on_which_a_handler_fails_leaves_the_queue(stays_in_gang):
    cluster, failing = Cluster(None, "system"), Mock()
    backlog = Backlog(cluster, PoolPolicies())
    cluster.observers += [failing, backlog]

    def store(version, in_gang):
        notes = {GANG: "g", GANG_SIZE: "1"} if in_gang else {}
        metadata = {"annotations": notes, "resourceVersion": version}
        gpu = GpuRequest(vram_mib=1, containers=("main",))
        cluster.pods._store("default/p", stored_pod("p", gpu, metadata=metadata))

    store("1", True)
    assert backlog.queue.get("p")
    failing.pod_changed.side_effect = [OverflowError, None]
    store("2", stays_in_gang)

    assert backlog.queue.get("p") is None
    assert bool(cluster.fleet.facts.gang_members) == stays_in_gang

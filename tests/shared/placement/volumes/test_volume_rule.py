import pytest

from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.api.storage import SELECTED_NODE
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.rules.volumes import choose_volumes, pre_filter
from gpuweave.shared.placement.volumes.needs import volumes_of
from tests.support.builders import fleet_of, machine, stored_pod
from tests.support.storage import (
    DRIVER,
    HOST,
    ZONE,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    mounts,
    storage_class,
    store,
    volume,
)

ALL = "n1 n2 n3"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS, EBS_DRIVER = "kubernetes.io/aws-ebs", "ebs.csi.aws.com"
SCRATCH = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]
DELETED = {"deletionTimestamp": "2030-01-01T00:00:00Z"}
FAST = storage_class("fast", DRIVER)
DATA = {"namespace": "default", "name": "data"}


def cluster(*objects):
    """n1 is in zone a, n2 in zone b, and n3 in none."""
    fleet = fleet_of(
        machine("n1", labels={HOST: "n1", ZONE: "a"}),
        machine("n2", labels={HOST: "n2", ZONE: "b", "topology.ebs.csi.aws.com/zone": "c"}),
        machine("n3", labels={HOST: "n3"}),
    )
    return store(fleet, storage_class(), *objects)


def demand(volumes=None):
    return demand_of(stored_pod("p", volumes=volumes or mounts("data")))


def fitting(fleet, volumes=None):
    passes = pre_filter(fleet, demand(volumes)).passes()
    names = sorted(node.name for node, _ in fleet.machines() if passes[node.row])
    verdicts = Explanation(fleet, demand(volumes)).verdicts()
    assert sorted(verdict.node for verdict in verdicts if not verdict.misses) == names
    return " ".join(names)


def miss_on(fleet, node, volumes=None):
    verdicts = Explanation(fleet, demand(volumes)).verdicts()
    (miss,) = next(verdict.misses for verdict in verdicts if verdict.node == node)
    return miss


def hold(fleet, name, node, volumes):
    pod = stored_pod(name, volumes=volumes)
    choices = choose_volumes(fleet, demand_of(pod), fleet.nodes[node])
    fleet.add(pod_holder(pod, node, (), choices))
    return {choice.claim.removeprefix("default/"): choice.volume for choice in choices}


def test_volumes_that_every_node_can_mount_need_no_rule():
    sources = ("emptyDir", "projected", "configMap", "hostPath", "nfs", "csi")
    assert volumes_of(stored_pod(volumes=[{"name": s, s: {}} for s in sources])) is None


@pytest.mark.parametrize(
    ("objects", "saying", "never"),
    [
        pytest.param([], "does not exist", False, id="missing"),
        pytest.param([claim(metadata=DELETED)], "is being deleted", False, id="deleting"),
        pytest.param([claim(phase="Lost", volumeName="v")], "lost its volume v", True, id="lost"),
        pytest.param(bound()[:1], "pv-data, which does not exist", False, id="volume-gone"),
        pytest.param([claim(of="")], "no storage class", False, id="no-class"),
        pytest.param([claim(of="typo")], "class typo does not exist", False, id="unknown-class"),
        pytest.param(
            [storage_class("now", DRIVER, waits=False), claim(of="now")],
            "binds immediately",
            False,
            id="immediate",
        ),
        pytest.param([claim(volumeName="v"), volume("v")], "not yet bound", False, id="half-bound"),
        pytest.param(bound(on="n9"), f"needs {HOST} In n9", True, id="out-of-reach"),
        pytest.param([claim()], "no free volume of class local", False, id="no-volume"),
        pytest.param([claim(), volume("v", 4)], "has 4096 MiB", False, id="too-small"),
        pytest.param(
            [storage_class("far", DRIVER, zones="z"), claim(of="far")],
            f"new ones need {ZONE} In z",
            True,
            id="topology",
        ),
        pytest.param(
            [FAST, csi_driver(), capacity("n1", 2), claim(of="fast")],
            "needs 10240 MiB, but class fast has room for 2048 MiB",
            False,
            id="no-space",
        ),
    ],
)
def test_a_pod_that_must_wait_is_told_why(objects, saying, never):
    fleet = cluster(*objects)
    assert fitting(fleet) == ""
    miss = miss_on(fleet, "n1")
    assert miss.cause is Cause.VOLUME
    assert miss.message.startswith("claim data ")
    assert saying in miss.message
    assert Explanation(fleet, demand()).never_fits == never


def in_tree(**fields):
    return bound(csi=None, awsElasticBlockStore={"volumeID": "vol-1"}, **fields)


REACH = {
    "anywhere": (bound(), ALL),
    "local": (bound(on="n2"), "n2"),
    "zonal": (bound(on="a b", key=ZONE), "n1 n2"),
    "zone-label": (bound(metadata={"labels": {ZONE: "a"}}), "n1 n3"),
    "several-zones": (bound(metadata={"labels": {ZONE: "b__c"}}), "n2 n3"),
    "beta-zone-label": (bound(metadata={"labels": {BETA_ZONE: "b"}}), "n2 n3"),
    "region-label": (bound(metadata={"labels": {"topology.kubernetes.io/region": "r"}}), "n3"),
    "in-tree": (in_tree(on="c", key=ZONE), ""),
    "migrated": ([*in_tree(on="c", key=ZONE), csi_node("n2", 9, migrated=EBS)], "n2"),
    "migrated-label": (
        [*in_tree(metadata={"labels": {ZONE: "a"}}), csi_node("n3", 9, migrated=EBS)],
        "n1",
    ),
    "static": ([claim(), volume("v", on="n1"), volume("w", 9, on="n2")], "n1"),
    "other-class": ([claim(), volume("v", of="other")], ""),
    "access-mode": ([claim(accessModes=["ReadWriteMany"]), volume("v")], ""),
    "volume-mode": ([claim(), volume("v", volumeMode="Block")], ""),
    "attributes": ([claim(volumeAttributesClassName="gold"), volume("v")], ""),
    "released": ([claim(), volume("v", phase="Released")], ""),
    "deleting": ([claim(), volume("v", metadata=DELETED)], ""),
    "selector": (
        [
            claim(selector={"matchLabels": {"disk": "ssd"}}),
            volume("v", on="n1"),
            volume("w", on="n2", metadata={"labels": {"disk": "ssd"}}),
        ],
        "n2",
    ),
    "kept-for-it": ([claim(), volume("v"), volume("w", 99, on="n3", claimRef=DATA)], "n3"),
    "kept-for-a-namesake": ([claim(), volume("v", claimRef=DATA | {"uid": "earlier"})], ""),
    "provisioned": ([FAST, claim(of="fast")], ALL),
    "topologies": ([storage_class("far", DRIVER, zones="bz"), claim(of="far")], "n2"),
    "static-outside-topologies": (
        [storage_class("far", DRIVER, zones="b"), claim(of="far"), volume("v", of="far", on="n3")],
        "n2 n3",
    ),
    "selected": ([FAST, claim(of="fast", metadata={"annotations": {SELECTED_NODE: "n2"}})], "n2"),
    "capacity": (
        [FAST, csi_driver(), capacity("n1", 9), capacity("n2", 10), claim(of="fast")],
        "n2",
    ),
    "largest-volume": (
        [FAST, csi_driver(), capacity("n1", 99, maximumVolumeSize="1Gi"), claim(of="fast")],
        "",
    ),
    "capacity-unasked": ([FAST, csi_driver(reports_capacity=False), claim(of="fast")], ALL),
}


@pytest.mark.parametrize(("objects", "nodes"), REACH.values(), ids=REACH)
def test_the_nodes_on_which_a_claim_can_be_used(objects, nodes):
    assert fitting(cluster(*objects)) == nodes


@pytest.mark.parametrize(("owner", "nodes"), [("p", "n1"), ("another", ""), (None, "")])
def test_an_ephemeral_claim_must_belong_to_the_pod(owner, nodes):
    assert fitting(cluster(*bound("p-scratch", owner=owner, on="n1")), SCRATCH) == nodes


def test_each_claim_gets_the_smallest_volume_that_is_left():
    fleet = cluster(
        claim("big", 8),
        claim("small", 2),
        volume("shared", 9),
        volume("near", 10, on="n1"),
        volume("huge", 50, on="n1"),
    )
    assert fitting(fleet, mounts("big", "small")) == "n1"
    assert hold(fleet, "a", "n1", mounts("big", "small")) == {"small": "shared", "big": "near"}


def test_a_volume_chosen_for_a_pod_in_flight_is_taken_until_that_is_undone():
    fleet = cluster(claim("first"), claim(), volume("v", on="n1 n2"), volume("w", 20, on="n3"))
    assert hold(fleet, "a", "n1", mounts("first")) == {"first": "v"}
    assert fitting(fleet) == "n3"
    assert fitting(fleet, mounts("first")) == "n1 n2"
    assert hold(fleet, "b", "n2", mounts("first")) == {"first": "v"}
    fleet.remove("a")
    assert fitting(fleet) == "n3"
    fleet.remove("b")
    assert fitting(fleet) == ALL


def test_a_claim_is_provisioned_for_one_node():
    fleet = cluster(FAST, claim(of="fast"))
    assert hold(fleet, "a", "n2", mounts("data")) == {"data": ""}
    assert fitting(fleet) == "n2"
    fleet.remove("a")
    assert fitting(fleet) == ALL


@pytest.mark.parametrize(("mode", "nodes"), [("ReadWriteOncePod", ""), ("ReadWriteOnce", ALL)])
def test_a_claim_for_one_pod_waits_for_that_pod(mode, nodes):
    fleet = cluster(*bound(modes=[mode]))
    hold(fleet, "a", "n1", mounts("data"))
    assert fitting(fleet) == nodes
    assert not Explanation(fleet, demand()).never_fits
    fleet.remove("a")
    assert fitting(fleet) == ALL


def rbd(*monitors):
    return {"monitors": monitors, "pool": "rbd", "image": "i"}


DISKS = {
    "ebs": ("awsElasticBlockStore", {"volumeID": "v", "readOnly": True}, {}, True),
    "other-ebs": ("awsElasticBlockStore", {"volumeID": "v"}, {"volumeID": "w"}, False),
    "gce-readers": ("gcePersistentDisk", {"pdName": "v", "readOnly": True}, {}, False),
    "gce-writer": ("gcePersistentDisk", {"pdName": "v"}, {"readOnly": True}, True),
    "iscsi": ("iscsi", {"iqn": "v", "readOnly": True}, {"readOnly": False}, True),
    "rbd": ("rbd", rbd("a", "b"), rbd("b", "c"), True),
    "other-ceph": ("rbd", rbd("a"), rbd("c"), False),
}


@pytest.mark.parametrize(("source", "held", "change", "conflict"), DISKS.values(), ids=DISKS)
def test_inline_disks(source, held, change, conflict):
    fleet = cluster()
    hold(fleet, "a", "n1", [{"name": "d", source: held}])
    assert fitting(fleet, [{"name": "d", source: held | change}]) == ("n2 n3" if conflict else ALL)


def test_an_attach_limit_counts_each_volume_once():
    fleet = cluster(csi_node("n1", 2), FAST, *bound("x"), *bound(), claim("new", of="fast"))
    hold(fleet, "a", "n1", mounts("x"))
    hold(fleet, "b", "n1", mounts("x"))
    store(fleet, attachment("pv-x", "n1"))
    assert fitting(fleet) == ALL
    hold(fleet, "c", "n1", mounts("new"))
    assert fitting(fleet) == "n2 n3"
    assert fitting(fleet, mounts("x", "new")) == "n1"
    miss = miss_on(fleet, "n1")
    assert (miss.cause, miss.requested, miss.used, miss.capacity) == (Cause.VOLUME_LIMIT, 1, 2, 2)
    assert "claim data" in miss.message


def test_a_volume_counts_until_it_is_detached():
    fleet = cluster(csi_node("n1", 1), *bound("x"), *bound(), attachment("pv-x", "n1"))
    assert fitting(fleet) == "n2 n3"


def test_in_tree_disks_count_against_the_driver_that_attaches_them():
    fleet = cluster(
        csi_node("n1", 1, EBS_DRIVER), *in_tree(), storage_class("gp2", EBS), claim("new", of="gp2")
    )
    hold(fleet, "a", "n1", [{"name": "d", "awsElasticBlockStore": {"volumeID": "aws://z/vol-1"}}])
    assert fitting(fleet) == ALL
    assert fitting(fleet, mounts("new")) == "n2 n3"


def test_more_volumes_than_any_node_attaches_never_fit():
    fleet = cluster(*(csi_node(name, 1) for name in ALL.split()), *bound("x"), *bound("y"))
    assert Explanation(fleet, demand(mounts("x", "y"))).never_fits

"""The rules through admission, the allocator and the API server."""

from collections import Counter

from gpuweave.shared.api.meta import NAMESPACES
from gpuweave.shared.api.node import NODES
from tests.support.builders import container, machine
from tests.support.rules import PREFERRED, REQUIRED, away, near, spread, term

SMALL = {"share": "0.1"}
WEB = {"app": "web"}


async def add_zones(world, *zones):
    await world.add_nodes(*(machine(zone, labels={"zone": zone}) for zone in zones))


async def node_of(world, name):
    return (await world.bound(name))["spec"]["nodeName"]


async def test_a_pod_waits_until_a_node_has_the_label_that_it_needs(world):
    await add_zones(world, "a", "b")
    fast = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [fast]}}}
    await world.create("p", SMALL, affinity=affinity)
    await world.waiting("p", "needs disk=ssd")

    await world.kube.patch(NODES.path(name="b"), {"metadata": {"labels": {"disk": "ssd"}}})

    assert await node_of(world, "p") == "b"


async def test_a_host_network_pod_waits_for_a_port_of_another_schedulers_pod(world):
    await add_zones(world, "a")
    serving = {
        "hostNetwork": True,
        "containers": [container() | {"ports": [{"containerPort": 80}]}],
    }
    await world.create("other", nodeName="a", **serving)
    await world.create("p", SMALL, **serving)
    await world.waiting("p", "host port 80/TCP is used by pod default/other")

    await world.delete("other")

    assert await node_of(world, "p") == "a"


async def test_a_pod_follows_the_partner_that_arrives_later(world):
    await add_zones(world, "a", "b")
    await world.create("p", SMALL, **near(term("db")))
    await world.waiting("p", "no pod with app=db")

    await world.create("db", labels={"app": "db"}, nodeName="b")

    assert await node_of(world, "p") == "b"


async def test_pods_decided_together_keep_apart(world):
    await add_zones(world, "a", "b")
    for name in ("p1", "p2", "p3"):
        await world.create(name, SMALL, labels=WEB, **away(term()))
    first = await node_of(world, "p1")
    assert await node_of(world, "p2") != first
    await world.waiting("p3", "2 barred by anti-affinity")

    await world.delete("p1")

    assert await node_of(world, "p3") == first


async def test_a_namespaces_label_lifts_another_pods_anti_affinity(world):
    await add_zones(world, "a")
    untrusted = {"matchExpressions": [{"key": "trusted", "operator": "DoesNotExist"}]}
    await world.create("shy", nodeName="a", **away(term(namespaceSelector=untrusted)))
    await world.create("p", SMALL, labels=WEB)
    await world.waiting("p", "pod default/shy is in zone=a")
    path = NAMESPACES.path(name=world.namespace)

    try:
        await world.kube.patch(path, {"metadata": {"labels": {"trusted": "yes"}}})
        assert await node_of(world, "p") == "a"
    finally:
        await world.kube.patch(path, {"metadata": {"labels": {"trusted": None}}})


async def test_a_burst_is_spread_evenly(world):
    await add_zones(world, "a", "b", "c")
    names = [f"p{number}" for number in range(9)]
    for name in names:
        await world.create(name, SMALL, labels=WEB, **spread())

    assert Counter([await node_of(world, name) for name in names]) == {"a": 3, "b": 3, "c": 3}


async def test_a_preference_outranks_packing_but_bars_no_node(world):
    await add_zones(world, "a", "b")
    affinity = {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term()}]}}
    for name in ("p1", "p2", "p3"):
        await world.run(name, SMALL, labels=WEB, affinity=affinity)

    assert await node_of(world, "p1") != await node_of(world, "p2")

"""The arrays and caches, against plain loops and against a view built afresh."""

import random

import pytest

from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.rules.volumes import choose_volumes, pre_filter
from tests.support import storage as make
from tests.support.builders import fleet_of, machine, stored_pod

NODES = [f"n{number}" for number in range(12)]
CLAIMS = list("abcdef")


def node(name, zone="a"):
    return machine(name, labels={make.HOST: name, make.ZONE: zone})


@pytest.mark.parametrize("seed", range(30))
def test_static_choices_are_those_of_a_plain_search(seed):
    rng = random.Random(seed)
    places = [rng.sample(NODES, rng.choice((1, 4, 12))) for _ in range(5)]
    volumes = sorted((rng.randint(1, 9), f"v{n}", rng.choice(places)) for n in range(9))
    claims = {name: rng.randint(1, 8) for name in CLAIMS[: rng.randint(1, 4)]}
    fleet = make.store(
        fleet_of(*map(node, NODES)),
        make.storage_class(),
        *(make.volume(name, size, on=" ".join(on)) for size, name, on in volumes),
        *(make.claim(name, size) for name, size in claims.items()),
    )
    demand = demand_of(stored_pod(volumes=make.mounts(*claims)))
    passes = pre_filter(fleet, demand).passes()
    for state in fleet.nodes.values():
        expected = []
        for need in sorted(claims.values()):
            fitting = (name for size, name, on in volumes if size >= need and state.name in on)
            expected.append(next((name for name in fitting if name not in expected), ""))
        assert passes[state.row] == all(expected)
        assert [choice.volume for choice in choose_volumes(fleet, demand, state)] == expected


def random_objects(rng):
    name, at, of = rng.choice(CLAIMS), rng.choice(NODES), rng.choice(("local", "fast"))
    return rng.choice(
        [
            [make.claim(name, rng.randint(1, 9), of=of)],
            make.bound(name, on=rng.choice(("a", "a b")), key=make.ZONE),
            [make.volume(f"pv-{name}", rng.randint(1, 9), of=of, on=at)],
            [make.volume(f"pv-{name}", 9, of=of)],
            [make.csi_node(at, rng.randint(0, 2))],
            [make.capacity(at, rng.randint(1, 9))],
            [make.attachment(f"pv-{name}", at)],
            [make.csi_driver(reports_capacity=rng.random() < 0.5)],
            [make.storage_class("fast", make.DRIVER, zones=rng.choice(("", "a")))],
        ]
    )


def verdicts(fleet, demand):
    found = Explanation(fleet, demand).verdicts()
    return {v.node: [(m.cause, m.used, m.capacity) for m in v.misses] for v in found}


@pytest.mark.parametrize("seed", range(6))
def test_a_view_kept_through_changes_equals_a_fresh_one(seed):
    rng = random.Random(seed)
    fleet, objects = make.store(fleet_of(*map(node, NODES[:6])), make.storage_class()), {}
    for step in range(200):
        for new in map(make.read, random_objects(rng)):
            key = type(new), new.metadata.key
            fleet.facts.storage.change(objects.pop(key, None), new)
            objects[key] = new
        if rng.random() < 0.2:
            fleet.facts.storage.change(objects.pop(rng.choice(list(objects))), None)
        if rng.random() < 0.2:
            name = rng.choice(NODES)
            fleet.set_machine(name, rng.choice((None, node(name), node(name, "b"))))
        if len(fleet.holders) > 3:
            fleet.remove(rng.choice(list(fleet.holders)))

        pod = stored_pod(f"p{step}", volumes=make.mounts(*rng.sample(CLAIMS, rng.randint(1, 2))))
        demand = demand_of(pod)
        fresh = fleet_of(*(found for _, found in fleet.machines()), *fleet.holders.values())
        make.store(fresh, make.storage_class())
        for item in objects.values():
            fresh.facts.storage.change(None, item)
        kept = verdicts(fleet, demand)
        assert kept == verdicts(fresh, demand)
        if fits := [name for name, misses in kept.items() if not misses]:
            state = fleet.nodes[rng.choice(fits)]
            fleet.add(pod_holder(pod, state.name, (), choose_volumes(fleet, demand, state)))

"""Higher priorities make room, card by card."""

import asyncio

import pytest
from aiohttp import web

from gpuweave.shared.api.budget import BUDGETS
from gpuweave.shared.api.pod import PODS
from tests.support.builders import machine
from tests.support.world import CLASSES, eventually, grant

QUARTER, HALF, WHOLE = {"share": "0.25"}, {"share": "0.5"}, {"share": "1"}


@pytest.fixture
async def budget(world):
    """Sets how many pods labelled app=db may go, as the disruption controller would."""
    path = BUDGETS.path("default", "db")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    await world.kube.create(BUDGETS.path("default"), {"metadata": {"name": "db"}, "spec": spec})

    async def allow(count):
        status = {"observedGeneration": 1, "disruptionsAllowed": count, "expectedPods": 2}
        await world.kube.patch(f"{path}/status", {"status": status})

    yield allow
    await world.kube.delete(path)


async def test_the_victim_is_marked_and_its_room_is_kept_for_the_preemptor(world):
    await world.add_nodes(machine())
    await world.run("a", HALF)
    await world.run("b", HALF)
    await world.create("high", WHOLE, priorityClassName="high")

    await world.leaving({"a", "b"})
    await world.waiting("high", "Room on n1 is kept for it, while it preempts 2 holders")
    assert (await world.pod("high"))["status"]["nominatedNodeName"] == "n1"

    async def marked():
        conditions = (await world.pod("a"))["status"]["conditions"]
        return ("DisruptionTarget", "PreemptionByScheduler") in {
            (c["type"], c.get("reason")) for c in conditions
        }

    await eventually(marked)
    await world.delete("a")
    await world.create("small", QUARTER)
    await world.waiting("small", "counting room kept for default/high")
    assert [item["name"] for item in (await world.ask("gpu.list"))["items"]] == ["b"]
    await world.delete("b")

    await world.bound("high", seconds=5)


async def test_two_equal_preemptors_each_get_a_victim_and_no_more(world):
    await world.add_nodes(machine(cards=3))
    for name in "abc":
        await world.run(name, WHOLE)

    for name in ("first", "second"):
        await world.create(name, WHOLE, priorityClassName="high")
        await world.waiting(name, "is kept for it")

    async def two_leave():
        return await world.leaving_now() if len(await world.leaving_now()) == 2 else None

    for name in await eventually(two_leave):
        await world.delete(name)
    await world.bound("first")
    await world.bound("second")
    assert await world.leaving_now() == set()


@pytest.mark.parametrize(
    ("wants", "priority_class"),
    [(WHOLE, "high"), (HALF, "high-but-patient"), ({"vram-request": "17Gi"}, "top")],
    ids=["an-equal-stays-in-the-way", "policy-never", "could-never-fit"],
)
async def test_nobody_is_evicted_in_vain(world, wants, priority_class):
    await world.add_nodes(machine())
    await world.run("low", HALF)
    await world.run("peer", HALF, priorityClassName="high")

    await world.create("new", wants, priorityClassName=priority_class)

    assert (await world.waiting("new"))["message"].startswith("0/1 nodes fit")
    assert await world.leaving_now() == set()


async def test_a_budget_holds_until_it_allows_the_eviction(world, budget):
    await world.add_nodes(machine())
    await budget(0)
    await world.run("db", WHOLE, labels={"app": "db"})
    await world.set_phase("db", "Running")
    await world.create("high", WHOLE, priorityClassName="high")
    await world.waiting("high", "Disruption budgets keep it from preempting")
    assert await world.leaving_now() == set()

    await budget(1)

    await world.leaving({"db"})


async def test_a_refused_eviction_spares_its_companions_and_turns_to_another_card(world, proxy):
    await world.add_nodes(machine(cards=2))
    await world.run("stubborn", HALF)
    await world.run("companion", HALF)
    for name in ("x", "y", "z"):
        await world.run(name, {"share": "0.33"})

    async def refuse(request, forward):
        return web.json_response({"message": "a budget forbids it"}, status=429)

    proxy.rules.append((lambda r: r.path.endswith("/stubborn/eviction"), refuse))
    await world.create("high", WHOLE, priorityClassName="high")

    await world.leaving({"x", "y", "z"})


async def test_a_still_higher_priority_takes_the_kept_room(world):
    await world.add_nodes(machine())
    await world.run("low", WHOLE)
    await world.create("high", WHOLE, priorityClassName="high")
    await world.leaving({"low"})
    await world.create("top", WHOLE, priorityClassName="top")
    await world.waiting("top", "is kept for it")

    await world.delete("low")

    await world.bound("top")
    await world.waiting("high")


async def test_a_new_leader_counts_on_the_victims_that_are_already_leaving(world):
    await world.add_nodes(machine(cards=2))
    cards = {name: grant(await world.run(name, WHOLE))[0]["uuid"] for name in "ab"}
    await world.create("high", WHOLE, priorityClassName="high")
    (victim,) = await eventually(world.leaving_now)

    await world.restart("gpu-allocator")
    await asyncio.sleep(0.3)
    assert await world.leaving_now() == {victim}
    await world.delete(victim)

    assert grant(await world.bound("high"))[0]["uuid"] == cards[victim]


async def test_qos_maps_to_the_operators_class_unless_the_pod_names_one(world):
    await world.restart("webhook", environ={"GPUWEAVE_QOS_CRITICAL_CLASS": "top"})
    default = {"metadata": {"name": "usual"}, "value": 5, "globalDefault": True}
    await world.kube.create(CLASSES.path(), default)
    try:

        async def has_default():
            pod = await world.create("plain", dry_run=True)
            return pod["spec"]["priority"] == 5

        await eventually(has_default)
        mapped = await world.create("a", HALF | {"qos": " Critical"})
        named = await world.create("b", HALF | {"qos": "critical"}, priorityClassName="usual")
        unmapped = await world.create("c", HALF | {"qos": "low"})
    finally:
        await world.kube.delete(CLASSES.path(name="usual"))
        await world.restart("webhook")

    assert [pod["spec"]["priority"] for pod in (mapped, named, unmapped)] == [1000, 5, 5]


async def test_a_preemptor_binds_when_another_pod_than_its_victim_makes_room(world):
    await world.add_nodes(machine())
    await world.run("low", HALF)
    await world.run("peer", HALF, priorityClassName="high")
    await world.create("high", HALF, priorityClassName="high")
    await world.leaving({"low"})

    await world.delete("peer")

    await world.bound("high", seconds=5)


async def test_kept_room_goes_back_when_its_pod_can_no_longer_be_placed(world):
    await world.add_nodes(machine())
    await world.run("low", WHOLE)
    await world.create("high", WHOLE, priorityClassName="high")
    await world.leaving({"low"})
    labels = {"pod-group.scheduling.sigs.k8s.io/name": "g"}
    await world.kube.patch(PODS.path("default", "high"), {"metadata": {"labels": labels}})
    assert (await world.waiting("high", "min-available is missing"))["reason"] == "InvalidRequest"

    await world.delete("low")

    await world.run("next", WHOLE)

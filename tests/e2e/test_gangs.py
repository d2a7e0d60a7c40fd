"""Gangs bind all together or not at all."""

import asyncio

import pytest
from aiohttp import web

from gpuweave.sandbox.install import apply
from gpuweave.shared.api.gang import POD_GROUP_KINDS
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import KubeRefusal
from tests.support.builders import container, machine, manifest
from tests.support.world import eventually

CRDS = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions")
COSCHEDULING, VOLCANO, KAI = POD_GROUP_KINDS


def member(gang="g", size=2, **wants):
    return {"share": "1", "gang": gang, "gang-size": size, **wants}


async def start(world, *names, size=None, **spec):
    for name in names:
        await world.create(name, member(name[0], size or len(names)), **spec)
    for name in names:
        await world.bound(name)


async def test_members_wait_for_each_other_and_for_room_and_say_so(world):
    await world.add_nodes(machine(cards=2))
    await world.create("g0", member(size=3))
    condition = await world.waiting("g0", "Gang g has 1 of the 3 members")
    assert condition["reason"] == "WaitingForGang"
    await world.create("g1", member(size=3))
    await world.create("g2", member(size=3))

    condition = await world.waiting("g0", "needs 3 members to bind together, and 2 fit")
    assert condition["reason"] == "WaitingForGang"
    await world.granted_mib(0)
    await world.add_nodes(machine("n2"))

    for name in ("g0", "g1", "g2"):
        await world.bound(name)


async def test_two_gangs_never_deadlock(world):
    await world.add_nodes(*(machine(f"n{i}") for i in range(4)))

    for number in range(4):
        for gang in "ab":
            await world.create(f"{gang}{number}", member(gang, 4))

    for number in range(4):
        await world.bound(f"a{number}")
    await world.waiting("b0", "0 fit")
    assert {item["name"][0] for item in (await world.ask("gpu.list"))["items"]} == {"a"}
    for number in range(4):
        await world.set_phase(f"a{number}", "Succeeded")
    for number in range(4):
        await world.bound(f"b{number}")


async def test_a_member_with_no_gpu_counts_and_is_placed(world):
    await world.add_nodes(machine(cpu=1))
    await world.create("worker", member())
    head = {"gang": "g", "gang-size": 2}
    await world.create("head", head, containers=[container(cpu="8")])
    await world.waiting("worker", "For head, 0/1 nodes fit: 1 short of CPU")

    await world.add_nodes(machine("big", cards=0))

    assert (await world.bound("head"))["spec"]["nodeName"] == "big"
    await world.bound("worker")


async def test_a_replaced_member_rejoins(world):
    await world.add_nodes(machine(cards=3))
    await start(world, "g0", "g1", "g2")

    await world.delete("g1")

    await world.run("g3", member(size=3))


async def test_no_member_binds_until_every_hold_is_in_the_store(world):
    await world.add_nodes(machine())
    await world.sandbox.stop("nats")
    await world.create("worker", member())
    await world.create("head", {"gang": "g", "gang-size": 2})
    await asyncio.sleep(0.7)
    bound = [pod for pod in await world.pods() if "nodeName" in pod["spec"]]
    await world.sandbox.start("nats")

    assert bound == []
    await world.bound("head")


@pytest.fixture
async def pod_groups(world):
    """The other schedulers' CRDs, installed while the allocator runs."""
    names = []
    for kind in POD_GROUP_KINDS:
        group, version = kind.api_version.split("/")
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        names.append(f"podgroups.{group}")
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "PodGroup", "plural": "podgroups"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        await world.kube.create(CRDS.path(), {"metadata": {"name": names[-1]}, "spec": spec})
    yield
    for name in names:
        await world.kube.delete(CRDS.path(name=name))


async def test_the_markers_of_other_schedulers_make_gangs(world, pod_groups):
    early = "pod-group.scheduling.sigs.k8s.io"
    markers = {
        "co": ("labels", {"scheduling.x-k8s.io/pod-group": "co"}, COSCHEDULING),
        "early": ("labels", {f"{early}/name": "early", f"{early}/min-available": "2"}, None),
        "volcano": ("annotations", {"scheduling.k8s.io/group-name": "volcano"}, VOLCANO),
        "kai": ("annotations", {"pod-group-name": "kai"}, KAI),
    }
    await world.add_nodes(machine(cards=8))

    async def create(name, gang):
        pod = manifest(name, {"share": "1"})
        pod["metadata"][markers[gang][0]] |= markers[gang][1]
        await world.kube.create(PODS.path("default"), pod)

    for gang, (_, _, kind) in markers.items():
        await create(f"{gang}-0", gang)
        if kind:
            await world.waiting(f"{gang}-0", f"The PodGroup {gang} ({kind.api_version}) does not")
            metadata = {"name": gang, "namespace": "default"}
            group = {"apiVersion": kind.api_version, "kind": "PodGroup", "metadata": metadata}
            await apply(world.kube, kind, group | {"spec": {"minMember": 2}})
    for gang in markers:
        await world.waiting(f"{gang}-0", "has 1 of the 2 members")
        await create(f"{gang}-1", gang)
        await world.bound(f"{gang}-0")


@pytest.mark.parametrize(
    ("wants", "named"),
    [
        ({"gang": "g"}, "gang-size is missing"),
        ({"gang-size": 2}, "gang is missing"),
        ({"gang": "g", "gang-size": "two"}, "'two' is not a gang's size"),
        ({"gang": "g", "gang-size": 0}, "'0' is not a gang's size"),
        ({"qos": "urgent"}, "write low, medium, high, critical"),
    ],
)
async def test_a_bad_gang_or_qos_is_refused_at_admission(world, wants, named):
    with pytest.raises(KubeRefusal, match=named):
        await world.create("p", {"share": "1", **wants})


async def test_preemption_takes_a_spare_member_or_else_the_whole_gang(world):
    await world.add_nodes(machine("n1", 2), machine("n2"))
    await start(world, "g0", "g1", "g2", size=2)

    await world.create("first", {"share": "1"}, priorityClassName="high")
    (spare,) = await eventually(world.leaving_now)
    await world.delete(spare)
    await world.bound("first")
    await world.create("second", {"share": "1"}, priorityClassName="high")

    await world.leaving({"g0", "g1", "g2"} - {spare})


async def test_a_gang_preempts_only_if_all_of_it_then_fits(world):
    await world.add_nodes(machine(cards=2))
    await world.run("low", {"share": "1"})
    await world.run("peer", {"share": "1"}, priorityClassName="high")
    for name in ("g0", "g1"):
        await world.create(name, member(), priorityClassName="high")
    await world.waiting("g1", "0 fit")
    assert await world.leaving_now() == set()

    await world.delete("peer")
    await world.leaving({"low"})
    await world.delete("low")

    await world.bound("g0")
    await world.bound("g1")


async def refuse(request, forward):
    return web.json_response({"message": "denied"}, status=403)


async def test_a_gang_whose_member_cannot_be_bound_keeps_its_room_and_is_then_undone(world, proxy):
    environ = {"KUBECONFIG": str(proxy.kubeconfig), "GPUWEAVE_GANG_BIND_SECONDS": "4"}
    await world.restart("gpu-allocator", environ=environ)
    await world.add_nodes(machine(cards=2))
    proxy.rules.append((lambda r: r.path.endswith("/g1/binding"), refuse))
    await world.create("g0", member())
    await world.create("g1", member())
    await world.bound("g0")

    await world.create("other", {"share": "1"})

    await world.waiting("other")
    await world.leaving({"g0"})


async def test_a_large_pod_is_not_starved_by_a_stream_of_small_ones(world):
    await world.add_nodes(machine())
    running = [f"s{i}" for i in range(4)]
    for name in running:
        await world.run(name, {"share": "0.25"})
    await world.create("large", {"share": "1"})

    for number in range(4, 100):
        await world.delete(running.pop(0))
        await world.create(f"s{number}", {"share": "0.25"})
        running.append(f"s{number}")
        await asyncio.sleep(0.2)
        if "nodeName" in (await world.pod("large"))["spec"]:
            break

    assert number < 99
    assert await world.leaving_now() == set()


async def test_room_is_not_kept_for_ever_behind_a_service_that_never_ends(world):
    await world.restart("gpu-allocator", environ={"GPUWEAVE_KEEP_ROOM_SECONDS": "1"})
    await world.add_nodes(machine())
    await world.run("service", {"share": "0.5"})
    await world.create("large", {"share": "1"})
    try:
        for number in range(100):
            await world.create(f"s{number}", {"share": "0.5"})
            await asyncio.sleep(0.2)
            if "nodeName" not in (await world.pod(f"s{number}"))["spec"]:
                break
            await world.delete(f"s{number}")

        assert number < 99
        await world.bound(f"s{number}")
    finally:
        await world.restart("gpu-allocator")


async def test_a_further_member_does_not_bind_on_the_strength_of_holds_in_flight(world):
    await world.add_nodes(machine(cards=2))
    await world.sandbox.stop("nats")
    for name in ("g0", "g1"):
        await world.create(name, member())
    await asyncio.sleep(0.2)
    await world.create("launcher", {"gang": "g", "gang-size": 2})
    await asyncio.sleep(0.5)
    launcher = await world.pod("launcher")
    await world.sandbox.start("nats")

    assert "nodeName" not in launcher["spec"]
    await world.bound("launcher")

"""Gradual rollout, through the API server and the webhook."""

import asyncio
import json
import shutil

import aiohttp
import pytest

from benchmarks.proxy import proxy_for
from gpuweave.sandbox.install import apply
from gpuweave.sandbox.machines import add_machines
from gpuweave.sandbox.probes import wait_for_service
from gpuweave.services.pod_counter.mirror import ENABLED_COUNT
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.client import Kube, KubeRefusal
from tests.support.builders import container, machine
from tests.support.harness import sandbox_for_tests
from tests.support.holds import (
    REJECTED_LATER,
    copy_of,
    holder_kinds,
    holding_pod,
    name_of,
    port_of,
    restart,
    slot_of,
    some_owner,
    submit,
    tag_of,
)
from tests.support.world import NOW, World, eventually

COUNTER = "pod-counter"
REPLICA_SETS = Kind("apps/v1", "replicasets")


def workload(name, replicas, annotations=None):
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels, "annotations": annotations or {}},
        "spec": {"containers": [container()]},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"metadata": {"name": name}, "spec": spec}


@pytest.fixture
def owner():
    return some_owner()


@pytest.fixture
async def replica_set(world):
    made = json.loads(await world.kube.create(REPLICA_SETS.path("default"), workload("web", 0)))
    yield some_owner(uid=made["metadata"]["uid"])
    await world.kube.delete(REPLICA_SETS.path("default", "web"))


async def holders(world, owner, *kinds):
    await holder_kinds(world, kinds, "counter.get", {"owner": owner["uid"]})


async def mirrored(world, count, path=None):
    async def check():
        metadata = (await world.get(path or REPLICA_SETS.path("default", "web")))["metadata"]
        assert metadata.get("annotations", {}).get(ENABLED_COUNT) == (str(count) if count else None)
        return True

    await eventually(check)


async def test_of_200_pods_at_once_exactly_the_allowed_number_are_converted(world, replica_set):
    pod = holding_pod(owner=replica_set, replicas=17)

    pods = await asyncio.gather(*(submit(world, pod) for _ in range(200)))

    assert sorted(slot for slot in map(slot_of, pods) if slot is not None) == list(range(17))
    await holders(world, replica_set, *["pod"] * 17)
    await mirrored(world, 17)
    async with aiohttp.request("GET", f"{world.sandbox.health_url(COUNTER)}/metrics") as reply:
        assert 'gpuweave_holds{kind="pod"} 17.0' in await reply.text()


@pytest.mark.parametrize("end", ["deleted", "terminating", "finished"])
async def test_a_replacement_is_converted_at_once(world, owner, end):
    await world.add_nodes(machine())
    pod = holding_pod(owner=owner, replicas=1)
    first = name_of(await submit(world, pod))
    await world.bound(first)
    assert slot_of(await submit(world, pod)) is None

    if end == "finished":
        await world.set_phase(first, "Failed")
    else:
        await world.delete(first, {"gracePeriodSeconds": 0 if end == "deleted" else 600})
    second = await submit(world, pod)

    assert slot_of(second) == 0
    await world.bound(name_of(second))


async def test_a_lower_limit_evicts_nobody_and_admits_nobody_over_it(world, owner):
    for name in "abc":
        await submit(world, holding_pod(name, owner=owner, replicas=3))
    lowered = holding_pod(owner=owner, replicas=2)

    await world.delete("a")
    assert slot_of(await submit(world, lowered)) is None
    assert slot_of(await submit(world, holding_pod(owner=owner, replicas=0))) is None
    await holders(world, owner, "pod", "pod")

    await world.delete("b")
    assert slot_of(await submit(world, lowered)) == 0


async def test_a_pod_without_a_controller_is_told_so(world):
    with pytest.raises(KubeRefusal, match="one controller, and this pod has none"):
        await submit(world, holding_pod(replicas=1))


async def test_a_dry_run_takes_nothing_and_shows_what_would_happen(world, owner):
    pod = holding_pod(owner=owner, replicas=1)
    assert [slot_of(await submit(world, pod, dry_run=True)) for _ in range(3)] == [0, 0, 0]
    assert (await world.ask("counter.get", {"owner": owner["uid"]}))["count"] == 0

    await submit(world, pod)

    assert slot_of(await submit(world, pod, dry_run=True)) is None


async def test_copies_and_forgeries_get_holds_of_their_own(world, owner):
    original = await submit(world, holding_pod("a", owner=owner, replicas=3, port=True))
    copy = await submit(world, copy_of(original, "copy"))
    forged = copy_of(original, "forged")
    forged["metadata"]["labels"] = {names.TAG_LABEL: "f" * 32}
    pods = [original, copy, await submit(world, forged)]

    assert [slot_of(pod) for pod in pods] == [0, 1, 2]
    assert len(set(map(port_of, pods))) == len({"f" * 32, *map(tag_of, pods)}) - 1 == 3
    with pytest.raises(KubeRefusal, match="enabled-replicas is reached"):
        await submit(world, copy_of(original, "one-too-many"))


async def test_the_webhooks_own_output_takes_nothing_more(world, owner):
    asked = {"owner": owner["uid"]}
    with pytest.raises(KubeRefusal, match="Sometimes"):
        await submit(world, holding_pod(owner=owner, replicas=1, port=True, **REJECTED_LATER))
    (waiting,) = (await world.ask("counter.get", asked))["items"]
    pod = holding_pod(owner=owner, replicas=1, port=True)
    pod["metadata"]["labels"][names.TAG_LABEL] = waiting["id"]

    assert tag_of(await submit(world, pod)) == waiting["id"]

    await holders(world, owner, "pod")
    await holder_kinds(world, ["pod"], "ports.list")


async def test_a_retry_under_the_same_name_gets_the_rejected_pods_slot(world, owner):
    with pytest.raises(KubeRefusal, match="Sometimes"):
        await submit(world, holding_pod("db-0", owner=owner, replicas=1, **REJECTED_LATER))

    assert slot_of(await submit(world, holding_pod("db-0", owner=owner, replicas=1))) == 0
    assert (await world.ask("counter.get", {"owner": owner["uid"]}))["count"] == 1


async def test_a_rejected_pod_never_leaves_its_owner_under_the_limit(world, owner):
    """While its slot is in doubt the next pod is refused, which makes a controller try again."""
    with pytest.raises(KubeRefusal, match="Sometimes"):
        await submit(world, holding_pod(owner=owner, replicas=1, **REJECTED_LATER))
    with pytest.raises(KubeRefusal, match="have not appeared"):
        await submit(world, holding_pod(owner=owner, replicas=1))

    await restart(world, COUNTER, admission_seconds=0.5)
    try:
        await holders(world, owner, "admission")
        owner = some_owner()
        with pytest.raises(KubeRefusal, match="Sometimes"):
            await submit(world, holding_pod(owner=owner, replicas=1, **REJECTED_LATER))
        assert slot_of(await submit(world, holding_pod(owner=owner, replicas=1))) == 0
    finally:
        await restart(world, COUNTER)


async def test_a_watch_that_lags_neither_frees_a_slot_nor_turns_a_replacement_away(
    world, owner, tmp_path
):
    flowing = asyncio.Event()

    async def stall(request, forward):
        await flowing.wait()
        request.transport.close()

    leaver = some_owner()
    await submit(world, holding_pod("leaver", owner=leaver, replicas=1))
    async with proxy_for(world.sandbox.service_kubeconfig(COUNTER), tmp_path) as proxy:
        proxy.rules.append((lambda r: "watch" in r.query and not flowing.is_set(), stall))
        await world.sandbox.stop(COUNTER)
        environ = {"KUBECONFIG": str(proxy.kubeconfig), "GPUWEAVE_ADMISSION_SECONDS": "0.5"}
        await world.sandbox.start(COUNTER, environ)
        try:
            await wait_for_service(world.sandbox.bus_access, COUNTER)
            await submit(world, holding_pod(owner=owner, replicas=1))
            await world.delete("leaver")
            replacement = asyncio.create_task(submit(world, holding_pod(owner=leaver, replicas=1)))
            await asyncio.sleep(1.2)
            await holders(world, owner, "admission")

            flowing.set()

            assert slot_of(await replacement) == 0
            await holders(world, owner, "pod")
        finally:
            flowing.set()
            await restart(world, COUNTER)


async def test_bus_clients_hold_slots_by_id_and_lease(world, owner):
    asked = {"owner": owner["uid"], "replicas": 2}
    same = await asyncio.gather(*(world.ask("counter.increase", asked | {"id": "a"}) for _ in "12"))
    assert [(reply["slot"], reply["count"]) for reply in same] == [(0, 1), (0, 1)]
    renewed = await world.ask("counter.increase", asked | {"id": "a", "leaseSeconds": 600})
    assert renewed["expiresAt"] > same[0]["expiresAt"]
    namesake = asked | {"id": "a", "namespace": "b"}
    await world.ask("counter.increase", namesake)

    for request, code in [({"id": "c"}, "no_room"), ({"id": "a", "owner": "other"}, "conflict")]:
        with pytest.raises(BusError) as failure:
            await world.ask("counter.increase", asked | request)
        assert failure.value.code == code
    page = await world.ask("counter.get", {"owner": owner["uid"], "limit": 1})
    assert (page["count"], len(page["items"]), bool(page["next"])) == (2, 1, True)

    await world.ask("counter.increase", namesake | {"leaseSeconds": 1})
    await holders(world, owner, "claim")
    assert slot_of(await submit(world, holding_pod(owner=owner, replicas=1))) is None
    released = [(await world.ask("counter.decrease", {"id": "a"}))["released"] for _ in "12"]
    assert released == [True, False]
    await holders(world, owner)


@pytest.mark.provokes_denials
async def test_the_mirror_passes_over_bad_owners_and_catches_up_after_an_outage(world, replica_set):
    for fields in [
        {"kind": "Deployment"},
        {"apiVersion": "example.com/v1"},
        {"name": "../deployments/web?x="},
    ]:
        pod = holding_pod(owner=some_owner(**fields), replicas=1)
        assert slot_of(await submit(world, pod)) == 0
    await submit(world, holding_pod("a", owner=replica_set, replicas=5))
    await mirrored(world, 1)
    namesake = some_owner()
    for _ in range(2):
        await submit(world, holding_pod(owner=namesake, replicas=5))
    await asyncio.sleep(1)
    await mirrored(world, 1)

    await world.sandbox.stop(COUNTER)
    await world.kube.delete(PODS.path("default"), NOW)
    await restart(world, COUNTER)

    await mirrored(world, 0)


@pytest.mark.parametrize(
    "patch",
    [{"spec": {"replicas": 3}}, {"metadata": {"annotations": {"a": "b"}}}],
    ids=["spec", "annotation"],
)
async def test_the_service_can_change_nothing_else_on_an_owner(world, replica_set, patch):
    async with await Kube.connect(world.sandbox.service_kubeconfig(COUNTER)) as kube:
        with pytest.raises(KubeRefusal, match="writes only the annotation"):
            await kube.patch(REPLICA_SETS.path("default", "web"), patch)


async def test_what_pods_hold_survives_kill_9_and_a_wiped_store(world, owner):
    services = (COUNTER, "port-allocator")
    pod = holding_pod(owner=owner, replicas=3, port=True)
    before = [await submit(world, pod) for _ in range(3)]
    await world.ask("ports.allocate", {"id": "lost"})

    for name in (*services, "nats"):
        await world.sandbox.stop(name, kill=True)
    shutil.rmtree(world.sandbox.directory / "nats")
    await world.delete(name_of(before.pop(1)))
    await asyncio.gather(*map(world.sandbox.start, ("nats", *services)))
    for name in services:
        await wait_for_service(world.sandbox.bus_access, name)

    await holder_kinds(world, ["pod", "pod"], "ports.list")
    after = await submit(world, pod)
    assert slot_of(after) == 1
    assert port_of(after) not in map(port_of, before)
    assert slot_of(await submit(world, pod)) is None


async def test_real_controllers_keep_the_allowed_number_converted(tmp_path):
    wants = {f"{names.PREFIX}share": "0.25", f"{names.PREFIX}enabled-replicas": "2"}
    services = ("webhook", "gpu-allocator", COUNTER)
    with sandbox_for_tests(tmp_path, services=services) as box:
        async with await Kube.connect(box.kubeconfig) as kube:
            world = World(box, kube, None)
            await add_machines(kube, [machine(cards=4)])
            for plural in ("deployments", "statefulsets"):
                await kube.create(
                    Kind("apps/v1", plural).path("default"), workload(plural, 4, wants)
                )

            async def converted(but=()):
                pods = [p for p in await world.pods() if "deletionTimestamp" not in p["metadata"]]
                ours = [p for p in pods if slot_of(p) is not None and p["spec"].get("nodeName")]
                apps = sorted(p["metadata"]["labels"]["app"] for p in ours)
                assert (len(pods), apps) == (8, ["deployments"] * 2 + ["statefulsets"] * 2)
                assert not {p["metadata"]["uid"] for p in ours} & {
                    p["metadata"]["uid"] for p in but
                }
                return ours

            first = await eventually(converted, 60)
            for pod in first:
                await kube.delete(PODS.path("default", name_of(pod)), {"gracePeriodSeconds": 1})
            await eventually(lambda: converted(but=first), 60)

            for pod in first:
                ref = pod["metadata"]["ownerReferences"][0]
                kind = Kind("apps/v1", f"{ref['kind'].lower()}s")
                await mirrored(world, 2, kind.path("default", ref["name"]))


async def test_pods_that_a_new_controller_adopts_count_for_it(world, owner):
    await submit(world, holding_pod("old", owner=some_owner(), replicas=1))
    await world.kube.patch(PODS.path("default", "old"), {"metadata": {"ownerReferences": [owner]}})

    async def counted():
        return (await world.ask("counter.get", {"owner": owner["uid"], "namespace": "default"}))[
            "count"
        ]

    assert await eventually(counted) == 1
    assert slot_of(await submit(world, holding_pod(owner=owner, replicas=1))) is None


async def test_a_ceiling_refuses_only_the_pods_that_would_be_converted(world, owner):
    quota = {"apiVersion": names.API_VERSION, "kind": "GPUResourceQuota", "metadata": {"name": "q"}}
    quota["metadata"]["namespace"] = "default"
    await apply(world.kube, GPU_QUOTAS, quota | {"spec": {"single": {"gpuCount": 0}}})

    async def refused():
        try:
            await submit(world, holding_pod(owner=owner, replicas=1), dry_run=True)
        except KubeRefusal as error:
            return "allows one pod 0 cards" in str(error)

    try:
        await eventually(refused)
        assert slot_of(await submit(world, holding_pod(owner=owner, replicas=0))) is None
    finally:
        await world.kube.delete(GPU_QUOTAS.path("default"))

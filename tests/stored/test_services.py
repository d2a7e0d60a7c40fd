"""Today's services start on what a release left, and then on a store that has been spoilt."""

import asyncio
import json

import pytest

from gpuweave.sandbox.probes import wait_for_admission, wait_for_service
from gpuweave.shared.api import names
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.kv import ABSENT
from gpuweave.shared.bus.liveness import HARMLESS_SUBJECTS
from gpuweave.shared.kube.client import Kube
from tests.stored.contents import BUCKETS, KINDS, answers, stored_values
from tests.stored.releases import RELEASES, restore
from tests.support.builders import machine
from tests.support.harness import sandbox_for_tests
from tests.support.world import World, eventually

LATER_TERM = 500
UNREADABLE = {
    "empty": b"",
    "damaged": b"\xff not JSON",
    "deep": b'{"x":' + b"[" * 100_000,
    "list": b"[]",
    "no-fields": b'{"version": 1, "term": 1}',
    "endless-term": b'{"version": 2, "term": 99999999999999999999999}',
}
# Of the right shape, with what no leader writes. Each has the key that its name gives.
NONSENSE = {
    "gpuweave-cost": {
        "pool.99": {"page": ["pool", 99], "since": -1e300, "balances": []},
    },
    "gpuweave-ledger": {
        "node.n9": {
            "node": "n9",
            "claims": [
                {
                    "namespace": "two words\r\n",
                    "id": "x",
                    "gpus": [{"uuid": "GPU-9", "vramMiB": 1, "computeMilli": 0}],
                    "expiresAt": 1e300,
                    "terms": "",
                }
            ],
        },
    },
}


@pytest.fixture
async def world(tmp_path):
    with sandbox_for_tests(tmp_path, bare=True, services=()) as sandbox:
        async with (
            await Kube.connect(sandbox.kubeconfig) as kube,
            await Bus.connect(sandbox.bus_access, "test") as bus,
        ):
            yield World(sandbox, kube, bus)


@pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)
async def test_services_open_a_release_and_then_outlive_unreadable_values(world, release):
    release = await restore(world, release)
    await asyncio.gather(start(world, HARMLESS_SUBJECTS), world.sandbox.start("webhook"))

    assert timeless(await answers(world)) == timeless(release["answers"])
    await check_cost(world, release)
    await check_work_goes_on(world)
    await check_objects(world, release)
    await check_unreadable_values(world)


async def start(world, services):
    async def one(service):
        await world.sandbox.start(service)
        await wait_for_service(world.sandbox.bus_access, service)

    await asyncio.gather(*map(one, services))


def timeless(answers):
    return {
        subject: sorted(json.dumps(item | {"expiresAt": None}, sort_keys=True) for item in items)
        for subject, items in answers.items()
    }


async def check_cost(world, release):
    pages = [json.loads(value) for value in release["buckets"]["gpuweave-cost"].values()]
    for (by, name, _), (_, gpu_hours, *_), *_ in (b for page in pages for b in page["balances"]):
        rows = {row["name"]: row for row in (await world.ask("cost.get", {"by": by}))["items"]}
        assert rows[name]["spent"]["gpuHours"] >= round(gpu_hours, 9) > 0


async def check_work_goes_on(world):
    assert (await world.ask("gpu.renew", {"id": "job 1"}))["node"]
    # A repeat is known by a digest of its terms.
    assert (await world.ask("gpu.allocate", {"id": "whole", "request": {"share": "1"}}))["node"]
    await wait_for_admission(world.kube)
    await world.create("shut-out", {"share": "0.25", "gpupool": "vision"})
    await world.waiting("shut-out", "closed")
    await world.add_nodes(machine("late", labels={"arrives": "later"}))
    await world.bound("admitted")


async def check_objects(world, release):
    """None was replaced or rewritten."""
    for item in release["objects"]:
        about = item["metadata"]
        now = await world.get(
            KINDS[item["kind"]][0].path(about.get("namespace", ""), about["name"])
        )
        assert now["metadata"]["uid"] == about["uid"]
        assert "deletionTimestamp" not in now["metadata"]
        if item["apiVersion"] == names.API_VERSION:
            assert now.get("spec") == item.get("spec")


async def check_unreadable_values(world):
    """One key of each bucket is as a later release left it, and others are garbage."""
    keepers = set(BUCKETS.values())
    before = await answers(world)
    await asyncio.gather(*map(world.sandbox.stop, keepers))
    spoilt, sound = {}, {}
    for name, service in BUCKETS.items():
        values = await stored_values(world, name)
        key = "node.n1" if "node.n1" in values else max(values)
        spoilt[name], sound[name] = json.loads(values[key]), values.keys() - {key}
        async with world.bucket(service, name) as bucket:
            later = json.dumps({"version": 2, "term": LATER_TERM, "holds": {}}).encode()
            await bucket.write(key, later, (await bucket.get(key)).revision)
            for key, value in UNREADABLE.items():
                await bucket.write(f"junk.{key}", value, ABSENT)
            for key, fields in NONSENSE.get(name, {}).items():
                await bucket.write(key, json.dumps({"version": 1, "term": 1} | fields).encode(), 0)

    await start(world, keepers)

    # Only what lived in a spoilt key alone is lost: claims, which the API server does not have.
    claims = {claim["id"] for claim in spoilt["gpuweave-ledger"]["claims"]}
    lost = {
        "gpu.list": claims,
        "ports.list": {spoilt["gpuweave-port-allocator"]["hold"]["id"]},
        "counter.get": {spoilt["gpuweave-pod-counter"]["hold"]["id"]},
    }
    kept = {
        subject: [item for item in items if item.get("id", item.get("name")) not in lost[subject]]
        for subject, items in before.items()
    }
    assert timeless(await answers(world)) == timeless(kept)
    assert (await world.ask("cost.get"))["items"]

    async def rebuilt():
        for name in BUCKETS:
            values = await stored_values(world, name)
            assert values
            assert values.keys() >= sound[name]
            assert not values.keys() & {*(f"junk.{k}" for k in UNREADABLE), *NONSENSE.get(name, ())}
            for value in map(json.loads, values.values()):
                assert value["version"] == 1
                assert value["term"] > LATER_TERM
        return True

    await eventually(rebuilt)
    node = json.loads((await stored_values(world, "gpuweave-ledger"))["node.n1"])
    assert sorted(map(str, node["pods"])) == sorted(map(str, spoilt["gpuweave-ledger"]["pods"]))
    assert all([await world.sandbox.is_running(service) for service in keepers])

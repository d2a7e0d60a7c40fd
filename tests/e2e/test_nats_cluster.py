"""Three NATS servers, and the services that keep buckets on them."""

import asyncio
import json
import os
import shutil
import signal

import pytest

from gpuweave.sandbox.folder import Folder
from gpuweave.services.bus_keeper.vault import SECRET_NAME, password_key
from gpuweave.services.gpu_allocator.records import BUCKET
from gpuweave.shared.api.meta import SECRETS, Secret
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.bus.access import BusAccess, Login
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.kv import StoreUnavailable
from tests.support.builders import machine
from tests.support.harness import sandbox_for_tests
from tests.support.world import eventually, world_on

# Each service's bucket, how to take something and give it back, and what a request adds.
KEEPERS = {
    "gpu-allocator": (BUCKET, "gpu.allocate", "gpu.release", {"request": {"vram": "1Gi"}}),
    "port-allocator": ("gpuweave-port-allocator", "ports.allocate", "ports.release", {}),
    "pod-counter": (
        "gpuweave-pod-counter",
        "counter.increase",
        "counter.decrease",
        {"owner": "job", "replicas": 100},
    ),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"bare": True, "nats_servers": 3, "services": ("webhook", *KEEPERS)}
    with sandbox_for_tests(tmp_path_factory.mktemp("cluster"), **options) as box:
        yield box


@pytest.fixture
async def world(cluster):
    async with world_on(cluster) as world:
        await world.add_nodes(machine("n1"))
        yield world


async def stream_of(box):
    async with await Bus.connect(box.service_bus_access("gpu-allocator"), "test") as bus:
        return await bus.nats.jetstream().stream_info(f"KV_{BUCKET}")


async def take(world, id_):
    for _, subject, _, fields in KEEPERS.values():
        await world.ask(subject, {"id": id_, "leaseSeconds": 3600, **fields}, 30)


async def give_back(world, id_):
    for _, _, subject, _ in KEEPERS.values():
        await world.ask(subject, {"id": id_}, 30)


async def stored_ids(world, service):
    try:
        async with world.written_bucket(service, KEEPERS[service][0]) as bucket:
            entries = [await bucket.get(key) for key in await bucket.keys()]
    except StoreUnavailable:
        return None
    records = [json.loads(entry.value) for entry in entries if entry]
    holds = (r.get("claims", [r["hold"]] if "hold" in r else []) for r in records)
    return {hold["id"] for some in holds for hold in some}


async def every_bucket_has(world, ids):
    async def check():
        for service in KEEPERS:
            assert await stored_ids(world, service) == ids, service
        return True

    await eventually(check, 60)


async def kill_all(box):
    await asyncio.gather(*(box.stop(name, kill=True) for name in box.nats_servers))


def stores(box):
    return [Folder(box.directory).nats_store(name) for name in box.nats_servers]


async def test_every_server_takes_a_new_password(world):
    path, key = SECRETS.path(SYSTEM_NAMESPACE, SECRET_NAME), password_key("quota")
    await world.kube.patch(path, {"stringData": {key: "another"}})
    login = Login("quota", "another", (await world.kube.get(path, Secret)).data["ca.crt"].decode())

    async def let_in():
        for url in world.sandbox.nats_url.split(","):
            try:
                async with await Bus.connect(BusAccess(url, lambda: login), "test"):
                    pass
            except BusError:
                return False
        return True

    await eventually(let_in)
    await world.run("a", {"share": "0.25"})


async def test_a_cluster_that_comes_back_empty_is_rewritten_and_then_outlives_a_server(world):
    """Each fault takes an election, so they share a test."""
    box = world.sandbox
    await take(world, "kept")

    await kill_all(box)
    for name, store in zip(box.nats_servers, stores(box), strict=True):
        shutil.rmtree(store)
        await box.start(name)
    await every_bucket_has(world, {"kept"})
    stream = await stream_of(box)
    assert stream.config.num_replicas == 3

    leader = stream.cluster.leader
    url = box.nats_url.split(",")[box.nats_servers.index(leader)]
    while (bus := await Bus.connect(box.bus_access, "test")).nats.connected_url.geturl() != url:
        await bus.__aexit__()
    async with bus:
        moved = asyncio.Event()
        bus.on_reconnect.append(moved.set)
        os.kill(box.pid(leader), signal.SIGSTOP)
        # Well short of the 30 s that closing TLS on a frozen server would take.
        await asyncio.wait_for(moved.wait(), 25)
    await box.stop(leader, kill=True)
    await world.create("a", {"share": "0.25"})
    await world.bound("a", 60)
    await give_back(world, "kept")
    await every_bucket_has(world, set())
    await box.start(leader)

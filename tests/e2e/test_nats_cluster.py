"""Three NATS servers, and the services that keep buckets on them."""

import asyncio

import pytest

from gpuweave.services.bus_keeper.vault import SECRET_NAME, password_key
from gpuweave.services.gpu_allocator.records import BUCKET
from gpuweave.shared.api.meta import SECRETS, Secret
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.bus.access import BusAccess, Login
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from tests.support.builders import machine
from tests.support.harness import sandbox_for_tests
from tests.support.world import eventually, world_on


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"bare": True, "nats_servers": 3, "services": ("webhook", "gpu-allocator")}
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


async def test_pods_bind_and_clients_connect_without_the_server_that_led_the_bucket(world):
    box = world.sandbox
    stream = await stream_of(box)
    assert stream.config.num_replicas == 3

    await box.stop(stream.cluster.leader, kill=True)
    await world.run("a", {"share": "0.25"})
    for _ in range(6):
        assert (await stream_of(box)).cluster.leader != stream.cluster.leader
    await box.start(stream.cluster.leader)
    await box.wait_for_store()


async def test_the_servers_start_one_after_another(world):
    box = world.sandbox
    await asyncio.gather(*(box.stop(name, kill=True) for name in box.nats_servers))
    for name in box.nats_servers:
        await box.start(name)
    await world.run("a", {"share": "0.25"})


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

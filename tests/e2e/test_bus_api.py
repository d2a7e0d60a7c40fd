"""The gpu.* subjects, as any NATS client sees them."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from tests.support.builders import GIB, container, machine
from tests.support.world import eventually


def claim(name="job-1", vram="10Gi", **fields):
    return {"id": name, "namespace": "default", "request": {"vram": vram}, **fields}


async def refusal(world, subject, body):
    with pytest.raises(BusError) as failure:
        await world.bus.call_raw(
            subject, body if isinstance(body, bytes) else json.dumps(body).encode()
        )
    return failure.value.code, str(failure.value)


async def test_a_claim_is_idempotent_by_namespace_and_id(world):
    await world.add_nodes(machine(cards=2))

    first, *repeats = await asyncio.gather(*(world.ask("gpu.allocate", claim()) for _ in range(5)))
    other = await world.ask("gpu.allocate", claim(namespace="other"))

    assert first["gpus"] == [{"uuid": "GPU-n1-0", "vramMiB": 10 * GIB, "computeMilli": 0}]
    assert repeats == [first] * 4
    assert other["gpus"][0]["uuid"] == "GPU-n1-1"
    assert (await refusal(world, "gpu.allocate", claim(vram="1Gi")))[0] == "conflict"
    assert (await world.ask("gpu.release", {"id": "job-1"}))["released"] is True
    assert (await world.ask("gpu.release", {"id": "job-1"}))["released"] is False
    await world.granted_mib(10 * GIB)


async def test_racing_claims_get_exactly_the_room_there_is(world):
    await world.add_nodes(machine())

    replies = await asyncio.gather(
        *(world.ask("gpu.allocate", claim(f"job {i}.*>", "4Gi")) for i in range(20)),
        return_exceptions=True,
    )

    refused = [reply for reply in replies if isinstance(reply, BusError)]
    assert len(refused) == 16
    assert {error.code for error in refused} == {"no_room"}
    assert "requested 4096 MiB, used 16384 of 16384 MiB" in str(refused[0])


async def test_a_claim_that_is_not_renewed_expires_and_wakes_a_pod(world):
    await world.add_nodes(machine())
    first = await world.ask("gpu.allocate", claim(leaseSeconds=30))
    await world.create("a", {"share": "1"})
    await world.waiting("a")
    longer = await world.ask("gpu.renew", {"id": "job-1", "leaseSeconds": 3600})
    assert longer["expiresAt"] > first["expiresAt"]

    await world.ask("gpu.renew", {"id": "job-1", "leaseSeconds": 1})

    await world.bound("a")
    assert (await refusal(world, "gpu.renew", {"id": "job-1"}))[0] == "not_found"


async def test_bad_messages_get_a_clear_error_and_harm_nothing(world):
    await world.add_nodes(machine())
    cases = [
        (b"\xff\xfe", "invalid", "takes a JSON object"),
        (b'{"id": "\xff", "request": {}}', "invalid", "takes a JSON object"),
        (b"[]", "invalid", "Expected `object`"),
        (b'{"id": "x"}', "invalid", "`request`"),
        (b" " * 70_000, "too_large", "65536 bytes"),
        (claim(vram="8000"), "invalid", "request.vram"),
        (claim(vram=-1), "invalid", "request.vram"),
        (claim(leaseSeconds=3601), "invalid", "leaseSeconds"),
        (claim(namespace="a/b"), "invalid", "namespace"),
        (claim(""), "invalid", "id"),
        ({"id": "x", "request": {"vrma": "1Gi"}}, "invalid", "vrma"),
        ({"id": "x", "request": {}}, "invalid", "request."),
    ]

    for body, code, named in cases:
        seen_code, message = await refusal(world, "gpu.allocate", body)
        assert (seen_code, named in message) == (code, True), message

    await world.granted_mib(0)


async def test_lists_are_paged_and_usage_adds_up(world):
    await world.add_nodes(machine())
    await world.run("a", {"share": "0.25"})
    for number in range(4):
        await world.ask("gpu.allocate", claim(f"job-{number}", "2Gi", namespace="team"))

    seen, cursor = [], ""
    for _ in range(3):
        page = await world.ask("gpu.list", {"limit": 2, "cursor": cursor})
        seen += [item["name"] for item in page["items"]]
        cursor = page["next"]

    assert (sorted(seen), cursor) == (["a", "job-0", "job-1", "job-2", "job-3"], "")
    assert (await world.ask("gpu.usage"))["items"] == [
        {
            "namespace": "default",
            "holders": 1,
            "vramMiB": 4096,
            "computeMilli": 250,
            "gpusMilli": 250,
            "gflops": 16250,
        },
        {
            "namespace": "team",
            "holders": 4,
            "vramMiB": 8192,
            "computeMilli": 0,
            "gpusMilli": 500,
            "gflops": 0,
        },
    ]


async def test_ports_lists_what_any_pod_uses(world):
    await world.add_nodes(machine())
    ports = [{"containerPort": 80, "hostPort": 8080}]
    await world.create("web", nodeName="n1", containers=[container() | {"ports": ports}])

    async def listed():
        return (await world.ask("gpu.ports", {"node": "n1"}))["items"]

    assert await eventually(listed) == [
        {
            "node": "n1",
            "port": 8080,
            "protocol": "TCP",
            "ip": "0.0.0.0",
            "namespace": "default",
            "pod": "web",
        }
    ]
    assert (await world.ask("gpu.ports", {"ports": [80, 8080]}))["items"] == await listed()
    assert (await world.ask("gpu.ports", {"ports": [80], "node": "n1"}))["items"] == []


async def test_a_closed_node_stays_closed_through_a_restart_until_it_is_reopened(world):
    await world.add_nodes(machine())
    await world.run("a", {"share": "0.5"})

    assert (await world.ask("gpu.close", {"node": "n1"}))["holders"] == 1
    await world.restart("gpu-allocator")
    await world.create("b", {"share": "0.5"})
    await world.waiting("b", "1 closed")
    await world.ask("gpu.close", {"node": "n1", "closed": False})

    await world.bound("b")


async def test_close_waits_for_a_bind_in_flight(world, proxy):
    await world.add_nodes(machine())
    arrived, let_go = proxy.hold_binding()
    await world.create("a", {"share": "0.5"})
    await arrived.wait()
    closing = asyncio.create_task(world.ask("gpu.close", {"node": "n1"}))
    await asyncio.sleep(0.3)
    assert not closing.done()
    let_go.set()

    assert (await closing)["holders"] == 1
    await world.ask("gpu.close", {"node": "n1", "closed": False})


async def test_grants_and_releases_are_published(world):
    await world.add_nodes(machine())
    events = await world.bus.nats.subscribe("gpuweave.v1.events.>")
    await world.bus.nats.flush()

    await world.run("a", {"share": "0.5"})
    granted = await events.next_msg(10)
    await world.delete("a")
    released = await events.next_msg(10)

    assert granted.subject == "gpuweave.v1.events.gpu.granted"
    assert released.subject == "gpuweave.v1.events.gpu.released"
    assert json.loads(granted.data)["name"] == json.loads(released.data)["name"] == "a"


async def test_the_example_client_runs(world):
    await world.add_nodes(machine())

    client = await asyncio.create_subprocess_exec(
        sys.executable,
        Path(__file__).parents[2] / "examples/claim.py",
        env=world.sandbox.environ,
        stdout=asyncio.subprocess.PIPE,
    )

    assert (await client.communicate())[0] == b"granted GPU-n1-0 on n1\n"
    assert client.returncode == 0
    await world.granted_mib(0)


async def test_a_connection_that_falls_behind_stops_reading_and_loses_nothing(world):
    caught_up, replies, count = asyncio.Event(), asyncio.Queue(), 5000

    async def receive(*message):
        await caught_up.wait()
        replies.put_nowait(message)

    async with await Bus.connect(world.sandbox.bus_access, "slow") as bus:
        inbox = bus.nats.new_inbox()
        await bus.receive(inbox, receive)
        for _ in range(count):
            await bus.nats.publish("gpuweave.v1.gpu.usage", b"?", reply=inbox)

        async def is_paused():
            return bus.nats._transport._io_reader._paused

        await eventually(is_paused)
        caught_up.set()
        for _ in range(count):
            await replies.get()

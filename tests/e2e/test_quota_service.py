"""The quota service: ceilings and defaults at admission, status, and the alert."""

import asyncio

import aiohttp
import pytest

from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.kube.client import KubeRefusal
from gpuweave.shared.kube.events import EVENTS
from tests.services.webhook.manifests import own_namespace, resource
from tests.support.builders import A100, T4, machine
from tests.support.world import eventually


@pytest.fixture
async def team(world):
    async with own_namespace(world.kube) as pods:
        world.namespace = pods.namespace
        yield world


def path_of(team, name="limits"):
    return GPU_QUOTAS.path(team.namespace, name)


async def add_quota(team, name="limits", **spec):
    await team.kube.create(path_of(team, ""), resource("GPUResourceQuota", name, spec))
    await status_with(team, name, observedGeneration=1)


async def status_with(team, name="limits", **expected):
    async def check():
        status = (await team.get(path_of(team, name))).get("status", {})
        status |= {
            condition["type"]: condition["status"] for condition in status.get("conditions", ())
        }
        assert {key: status.get(key) for key in expected} == expected
        return status

    return await eventually(check)


async def refusal(team, wants):
    try:
        await team.create("pod", wants, dry_run=True)
    except KubeRefusal as error:
        return str(error)
    return ""


async def comes_to(team, wants, *, refused):
    async def check():
        return bool(await refusal(team, wants)) == refused

    await eventually(check)


async def admit_calls(team):
    async with aiohttp.request("GET", f"{team.sandbox.health_url('quota')}/metrics") as response:
        lines = (await response.text()).splitlines()
    return sum(float(x.split()[-1]) for x in lines if "_total" in x and "quota.admit" in x)


async def test_every_quotas_ceilings_hold_and_may_be_reached(team):
    await add_quota(team, "memory", single={"vram": "16Gi"})
    await add_quota(team, "cards", single={"gpuCount": 2})

    assert not await refusal(team, {"vram-request": "8Gi", "gpu-count": 2})
    assert "memory allows one pod 16384 MiB" in await refusal(
        team, {"vram-request": "8193Mi", "gpu-count": 2}
    )
    assert "cards allows one pod 2" in await refusal(team, {"vram-request": "1Gi", "gpu-count": 3})


async def test_a_share_is_refused_only_while_no_card_would_do(team):
    await add_quota(team, single={"vram": "8Gi"})
    half = {"share": "0.5"}
    assert not await refusal(team, half)

    await team.add_nodes(machine("large", kind=A100))
    await comes_to(team, half, refused=True)
    await team.add_nodes(machine("small", kind=T4))
    await comes_to(team, half, refused=False)
    assert (await team.run("pod", half))["spec"]["nodeName"] == "small"


async def test_an_answer_is_kept_until_the_quota_changes(team):
    await team.add_nodes(machine("small", kind=T4))
    await add_quota(team, single={"vram": "4Gi"})
    wants = {"vram-request": "8Gi"}
    assert await refusal(team, wants)
    before = await admit_calls(team)
    assert all([await refusal(team, wants) for _ in range(10)])
    assert await admit_calls(team) == before

    for ceiling in ("8Gi", "7Gi") * 5:
        await team.kube.patch(path_of(team), {"spec": {"single": {"vram": ceiling}}})
        await comes_to(team, wants, refused=ceiling == "7Gi")
    await team.kube.delete(path_of(team))
    await comes_to(team, wants, refused=False)


async def test_a_caller_that_is_ahead_of_the_service_gets_a_current_answer(team):
    for size in range(1, 11):
        quota = resource("GPUResourceQuota", f"q{20 - size}", {"defaults": {"vram": f"{size}Gi"}})
        await team.kube.create(path_of(team, ""), quota)
        reply = await team.ask("quota.admit", {"namespace": team.namespace, "revision": "newer"})
        assert reply["defaults"] == {"vram": f"{size}Gi"}


async def test_status_follows_use_and_the_alert_is_raised_once(team):
    await team.add_nodes(machine("small", kind=T4))
    await add_quota(team, total={"vram": "10Gi", "pods": 20}, alertThresholdPercent=80)
    await status_with(team, usedPercent=0, Ready="True", Alert="False")

    await team.run("first", {"share": "0.5"})
    used = {"vram": "8Gi", "tflops": "32.5", "gpus": "0.5", "pods": 1}
    await status_with(team, used=used, usedPercent=80, Alert="True")
    claim = {"id": "job", "namespace": team.namespace, "request": {"vram": "1Gi"}}
    await team.ask("gpu.allocate", claim)
    status = await status_with(team, usedPercent=90)

    reply = await team.ask("quota.get", {"namespace": team.namespace})
    assert reply["used"] == status["used"]
    assert [(q["name"], q["usedPercent"], q["alert"]) for q in reply["quotas"]] == [
        ("limits", 90, True)
    ]
    events = (await team.get(EVENTS.path(team.namespace)))["items"]
    assert [event["note"] for event in events if event["reason"] == "QuotaAlert"] == [
        "80% of total.vram is used; the threshold is 80%"
    ]

    await team.delete("first")
    await status_with(team, usedPercent=10, Alert="False")
    settled = await team.get(path_of(team))
    await asyncio.sleep(1.2)
    assert await team.get(path_of(team)) == settled


@pytest.mark.parametrize(("process", "cause"), [("quota", "no service"), ("nats", "NATS")])
async def test_an_outage_stops_only_pods_that_need_the_quota_service(team, process, cause):
    await add_quota(team, single={"vram": "4Gi"})
    await team.sandbox.stop(process)
    try:
        if process == "nats":
            await team.sandbox.stop("webhook")
            await team.sandbox.start("webhook")
        message = await refusal(team, {"vram-request": "1Gi"})
        assert "gpuweave's quota service" in message
        assert cause in message
        assert not await refusal(team, {"qos": "low"})
        namespace, team.namespace = team.namespace, "default"
        assert not await refusal(team, {"vram-request": "1Gi"})
        team.namespace = namespace
    finally:
        await team.sandbox.start(process)
    await comes_to(team, {"vram-request": "1Gi"}, refused=False)

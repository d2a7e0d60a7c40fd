"""A real Prometheus and a real Jaeger watch a sandbox of their own, which the test then breaks."""

import base64
import re
import textwrap
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import aiohttp
import pytest

from gpuweave.sandbox.hardware import SimulatedCard, SimulatedProcess, set_cards
from gpuweave.sandbox.install import apply
from gpuweave.sandbox.machines import add_machines
from gpuweave.sandbox.ports import PortClaims
from gpuweave.sandbox.processes import SERVICES
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.kube.client import Kube, KubeError
from tests.monitoring import tools
from tests.support.builders import machine
from tests.support.cloud import ONE, QUICK, Cloud
from tests.support.harness import sandbox_for_tests
from tests.support.holds import holding_pod, some_owner, submit
from tests.support.world import World, eventually, grant

ON_THE_WAY = {"webhook", "quota", "pod-counter", "port-allocator", "gpu-allocator"}
USERS_SECRET = "a-token-in-the-pods-environment"


def faults_that_take_too_long():
    """Series of a replica in a bad way. Counters rise with the clock."""
    now = time.time()
    return f"""
        up{{component="leaderless"}} 1
        gpuweave_bus_requests_total{{subject="gpu.renew",code="internal"}} {now}
        gpuweave_bus_certificate_expiry_timestamp_seconds {now + 86400}
        gpuweave_webhook_certificate_expiry_timestamp_seconds {now + 86400}
        gpuweave_admission_seconds_bucket{{outcome="patched",le="+Inf"}} {now}
        gpuweave_binds_total{{result="undone"}} {now * 100}
        gpuweave_ledger_repairs_total{{kind="ghost_share"}} {now}
        gpuweave_ledger_audits_total{{result="failed"}} {now}
        gpuweave_longest_wait_seconds 7200
        gpuweave_cluster_ports_unheld 0
        gpuweave_driver_failed{{node="n9"}} 1
        gpuweave_node_claim{{claim="c9",pool="p",phase="Removing"}} 1
    """


@pytest.fixture
def watched(tmp_path):
    seen = SimpleNamespace(chart=tools.render(), otlp=[], made_up=str)

    def collect(otlp):
        seen.otlp.append(otlp)
        tools.forward_as_zipkin(otlp, zipkin)
        return b""

    def address_of(component):
        process = "bus-keeper" if component == "nats" else component
        return seen.sandbox.health_url(process).removeprefix("http://")

    with ExitStack() as stack:
        enter = stack.enter_context
        ports = enter(closing(PortClaims()))
        seen.jaeger, zipkin = enter(tools.jaeger(tmp_path, ports))
        environ = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{enter(tools.serving(collect))}"}
        seen.sandbox = enter(
            sandbox_for_tests(tmp_path / "box", bare=True, environ=environ | QUICK)
        )
        stand_in = enter(tools.serving(lambda _: textwrap.dedent(seen.made_up()).encode()))
        targets = [{"targets": [stand_in], "labels": {"job": "gpuweave", "component": "webhook"}}]
        scrapes = [
            tools.scrape_config(seen.chart, address_of),
            {"job_name": "stand-in", "honor_labels": True, "static_configs": targets},
        ]
        at_once = [
            rule | {"for": "0s", "labels": rule["labels"] | {"delay": "none"}}
            for rule in tools.rules_of(seen.chart)
        ]
        groups = tools.one(seen.chart, "PrometheusRule")["spec"]["groups"]
        groups = [*groups, {"name": "at once", "rules": at_once}]
        seen.prometheus = enter(tools.prometheus(tmp_path, ports, scrapes, groups))
        yield seen


async def data(url, **query):
    try:
        async with aiohttp.request("GET", url, params=query) as response:
            assert response.status == 200, await response.text()
            return (await response.json())["data"]
    except aiohttp.ClientConnectionError as error:
        raise AssertionError(f"{url} does not answer") from error


async def test_prometheus_and_jaeger_see_a_sandbox_work_and_fail(watched):
    async with await Kube.connect(watched.sandbox.kubeconfig) as kube:
        world = World(watched.sandbox, kube, None)
        pod = await run_a_pod(world)
        await check_trace(watched, pod)
        await check_healthy(watched)
        await break_things(watched, world, pod)
        await check_queries(watched)
        await check_alerts(watched)
        await check_no_secret_in_spans(watched, world)


async def set_quota(world, gpus):
    quota = {"apiVersion": names.API_VERSION, "kind": "GPUResourceQuota"}
    quota["metadata"] = {"name": "team", "namespace": "default"}
    quota["spec"] = {"total": {"gpus": gpus}, "defaults": {"tflops": 1}}
    await apply(world.kube, GPU_QUOTAS, quota)


async def run_a_pod(world):
    await add_machines(world.kube, [machine(cards=2)], with_agent=True)
    await set_quota(world, "8")

    async def quota_is_asked():
        pod = await world.create("dry", {"vram-request": "1Gi"}, dry_run=True)
        return "gflops" in pod["metadata"]["annotations"][names.REQUEST]

    await eventually(quota_is_asked)
    pod = holding_pod("a", owner=some_owner(), replicas=1, port=True)
    pod["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": USERS_SECRET}]
    await submit(world, pod)
    return await world.bound("a")


async def check_trace(watched, pod):
    trace_id = pod["metadata"]["annotations"][names.TRACEPARENT].split("-")[1]

    async def whole():
        (trace,) = await data(f"{watched.jaeger}/api/traces/{trace_id}")
        assert {process["serviceName"] for process in trace["processes"].values()} == ON_THE_WAY
        operations = {span["operationName"] for span in trace["spans"]}
        assert operations >= {"admit", "quota.admit", "counter.increase", "ports.allocate", "bind"}
        return trace["spans"]

    spans = await eventually(whole)
    (root,) = (span for span in spans if not span["references"])
    assert root["operationName"] == "admit"
    ids = {span["spanID"] for span in spans}
    assert {parent["spanID"] for span in spans for parent in span["references"]} <= ids
    search = {"service": "gpu-allocator", "tag": "k8s.pod.name:a"}
    (found,) = await data(f"{watched.jaeger}/api/traces", **search)
    assert int(found["traceID"], 16) == int(trace_id, 16)


async def query(watched, expression):
    expression = expression.replace("$__rate_interval", "1m")
    return (await data(f"{watched.prometheus}/api/v1/query", query=expression))["result"]


async def check_healthy(watched):
    async def all_is_well():
        up = await query(watched, 'up{job="gpuweave"} == 1')
        assert {series["metric"]["component"] for series in up} == {*SERVICES, "nats"}
        groups = (await data(f"{watched.prometheus}/api/v1/rules"))["groups"]
        rules = [rule for group in groups for rule in group["rules"]]
        assert len(rules) == 2 * len(tools.rules_of(watched.chart))
        assert [r for r in rules if (r["health"], r["state"]) != ("ok", "inactive")] == []
        return True

    await eventually(all_is_well, 60)


async def break_things(watched, world, pod):
    processes = (SimulatedProcess(7, 900, pod["metadata"]["uid"]), SimulatedProcess(8, 900))
    cards = tuple(
        SimulatedCard(uuid, "Tesla T4", 16384, processes=processes)
        if uuid == grant(pod)[0]["uuid"]
        else SimulatedCard(uuid, "Tesla T4", 16384, xids=(79,))
        for uuid in ("GPU-n1-0", "GPU-n1-1")
    )
    await set_cards(world.kube, "n1", cards)
    await set_quota(world, "0.25")
    cloud = Cloud(world)
    await cloud.sell(ONE, faults={"one": "sold-out"})
    await cloud.pool(minNodes=1)
    await watched.sandbox.stop("pod-counter")
    with pytest.raises(KubeError, match="pod-counter"):
        await submit(world, holding_pod("b", owner=some_owner(), replicas=1))


async def check_queries(watched):
    panels = [
        target["expr"]
        for panel in tools.dashboard_of(watched.chart)["panels"]
        for target in panel.get("targets", ())
    ]
    rules = [rule["expr"] for rule in tools.rules_of(watched.chart)]
    metrics = set(re.findall(r"gpuweave_\w+", " ".join(panels + rules)))

    async def all_have_data():
        assert [one for one in (*metrics, *panels) if not await query(watched, one)] == []
        return True

    await eventually(all_have_data, 60)
    manual = (tools.ROOT / "docs/monitoring.md").read_text()
    exported = {
        re.sub(r"(?<=^gpuweave_)(namespace|workload|pool|node)(?=_cost|_gpu)", "BY", name)
        for name in await data(f"{watched.prometheus}/api/v1/metadata")
        if name.startswith("gpuweave_") and not name.endswith("_created")
    }
    assert exported == set(re.findall(r"`(gpuweave_\w+)", manual))


async def check_alerts(watched):
    async def firing(expected):
        async def check():
            alerts = (await data(f"{watched.prometheus}/api/v1/alerts"))["alerts"]
            alerts = {a["labels"]["alertname"]: a for a in alerts if a["state"] == "firing"}
            assert set(alerts) == expected
            return {name: alert["annotations"] for name, alert in alerts.items()}

        return await eventually(check, 60)

    real = "ServiceDown ReplicaDown AdmissionFailing CardFailed QuotaNearlyFull NodeLaunchesFailing"
    texts = await firing({f"Gpuweave{name}" for name in real.split()})
    assert "pod-counter" in texts["GpuweaveServiceDown"]["summary"]
    assert "default/team" in texts["GpuweaveQuotaNearlyFull"]["summary"]

    await watched.sandbox.stop("nats")
    watched.made_up = faults_that_take_too_long
    texts = await firing({rule["alert"] for rule in tools.rules_of(watched.chart)})
    assert not re.search(r"<error|<no value>|\{\{|  ", str(texts))


async def check_no_secret_in_spans(watched, world):
    secrets = (await world.get(Kind("v1", "secrets").path(names.SYSTEM_NAMESPACE)))["items"]
    values = [
        base64.b64decode(value)
        for secret in secrets
        for key, value in secret.get("data", {}).items()
        if key == "password" or key.endswith(".key")
    ]
    assert len(values) > len(ON_THE_WAY)
    for service in SERVICES:
        kubeconfig = watched.sandbox.service_kubeconfig(service).read_bytes()
        values.append(re.search(rb"eyJ[\w.-]+", kubeconfig)[0])
    spans = b"".join(watched.otlp)
    assert b"pod-counter" in spans
    assert not any(value in spans for value in (*values, USERS_SECRET.encode()))

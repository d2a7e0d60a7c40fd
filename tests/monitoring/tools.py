"""The chart's monitoring objects, and a real Prometheus and Jaeger on loopback."""

import asyncio
import json
import re
import subprocess
import threading
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gpuweave.sandbox.ports import HOST
from gpuweave.sandbox.programs import fetch_from_conda, fetch_programs

ROOT = Path(__file__).parents[2]
PROMETHEUS = "prometheus==2.34.0"
JAEGER = "jaeger-all-in-one==1.31.0"
_ALL_ON = [f"monitoring.{part}.enabled=true" for part in ("serviceMonitor", "rules", "dashboard")]


def render(*settings, base=_ALL_ON):
    helm = asyncio.run(fetch_programs()).bin / "helm"
    flags = [f"--set={setting}" for setting in ("image.repository=gpuweave", *base, *settings)]
    command = [helm, "template", "gpuweave", ROOT / "deploy/chart", "-n", "gpuweave-system", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [item for item in yaml.load_all(done.stdout, yaml.CSafeLoader) if item]


def one(chart, kind, name="gpuweave"):
    (item,) = (item for item in chart if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return item


def rules_of(chart):
    return one(chart, "PrometheusRule")["spec"]["groups"][0]["rules"]


def dashboard_of(chart):
    return json.loads(one(chart, "ConfigMap", "gpuweave-dashboard")["data"]["gpuweave.json"])


def monitored_services(chart):
    """Those that the ServiceMonitor's selectors and port pick."""
    spec = one(chart, "ServiceMonitor")["spec"]
    return [
        item
        for item in chart
        if item["kind"] == "Service"
        and item["metadata"]["namespace"] in spec["namespaceSelector"]["matchNames"]
        and spec["selector"]["matchLabels"].items() <= item["metadata"]["labels"].items()
        and spec["endpoints"][0]["port"] in [port["name"] for port in item["spec"]["ports"]]
    ]


def scrape_config(chart, address_of):
    """What the Prometheus Operator makes of the ServiceMonitor, with the sandbox's addresses."""
    (endpoint,) = one(chart, "ServiceMonitor")["spec"]["endpoints"]
    targets = []
    for service in monitored_services(chart):
        about = service["metadata"]
        labels = {"namespace": about["namespace"], "pod": f"{about['name']}-0"}
        for key, value in about["labels"].items():
            labels["__meta_kubernetes_service_label_" + re.sub(r"\W", "_", key)] = value
        component = about["labels"]["app.kubernetes.io/component"]
        targets.append({"targets": [address_of(component)], "labels": labels})
    return {
        "job_name": "serviceMonitor/gpuweave-system/gpuweave/0",
        "honor_labels": endpoint["honorLabels"],
        "static_configs": targets,
        "relabel_configs": [
            {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in step.items()}
            for step in endpoint["relabelings"]
        ],
    }


async def fetch_tool(package, progress=print):
    name = package.partition("=")[0]
    return await fetch_from_conda(name, (package,), name, progress) / name


@contextmanager
def _running(package, flags, folder, environ):
    program = asyncio.run(fetch_tool(package))
    command = [program, *(f"--{flag}={value}" for flag, value in flags.items())]
    with (
        (folder / f"{program.name}.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environ, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.kill()


@contextmanager
def prometheus(folder, ports, scrapes, groups):
    """Yields its URL."""
    (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": pace, "rule_files": ["rules.yaml"], "scrape_configs": scrapes}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"{HOST}:{ports.take()}"
    with _running(PROMETHEUS, {"web.listen-address": address}, folder, {}):
        yield f"http://{address}"


@contextmanager
def jaeger(folder, ports):
    """Yields the URLs of its query API and of its Zipkin intake."""
    servers = ["admin.http", "http-server", "collector.zipkin"]
    servers += [
        f"{part}.{api}-server" for part in ("collector", "query") for api in ("grpc", "http")
    ]
    flags = [f"{server}.host-port" for server in servers]
    for processor in ("jaeger-binary", "jaeger-compact", "zipkin-compact"):
        flags.append(f"processor.{processor}.server-host-port")
    addresses = {flag: f"{HOST}:{ports.take()}" for flag in flags}
    # Or it would send traces of itself to the default port.
    with _running(JAEGER, addresses, folder, {"JAEGER_DISABLED": "true"}):
        yield (
            f"http://{addresses['query.http-server.host-port']}",
            f"http://{addresses['collector.zipkin.host-port']}/api/v2/spans",
        )


@contextmanager
def serving(answer):
    """Yields the address of a server that replies with `answer(body)`."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            body = answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = reply  # noqa: N815

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def forward_as_zipkin(otlp, url):
    """The newest Jaeger on conda-forge is older than its OTLP intake."""
    spans = [
        {
            "traceId": span.trace_id.hex(),
            "id": span.span_id.hex(),
            **({"parentId": span.parent_span_id.hex()} if span.parent_span_id else {}),
            "name": span.name,
            "timestamp": span.start_time_unix_nano // 1000,
            "duration": (span.end_time_unix_nano - span.start_time_unix_nano) // 1000,
            "localEndpoint": {"serviceName": _texts(batch.resource.attributes)["service.name"]},
            "tags": _texts(span.attributes),
        }
        for batch in ExportTraceServiceRequest.FromString(otlp).resource_spans
        for scope in batch.scope_spans
        for span in scope.spans
    ]
    headers = {"Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(spans).encode(), headers)).close()


def _texts(attributes):
    return {item.key: item.value.string_value for item in attributes}

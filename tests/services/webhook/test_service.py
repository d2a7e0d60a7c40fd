"""The HTTP face of the webhook, with calls that an API server would and would not make."""

import asyncio
import base64
import json

import jsonpatch
import pytest
from aiohttp import ClientSession, web
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from prometheus_client import CollectorRegistry

from gpuweave.services.webhook.admit import Defaults
from gpuweave.services.webhook.gate import Gate
from gpuweave.services.webhook.lookups import Lookup
from gpuweave.services.webhook.quotas import QuotaAnswers
from gpuweave.services.webhook.review import Reviewer
from gpuweave.services.webhook.server import ReviewServer
from gpuweave.shared.api import names
from gpuweave.shared.api.pool import GPU_POOLS, GpuPool
from gpuweave.shared.api.profile import PROFILES, WorkloadProfile
from tests.services.webhook.manifests import gpu_pod, manifest

ON_POD = f"00-{'a' * 32}-{'1' * 16}-01"
IN_HEADER = f"00-{'b' * 32}-{'2' * 16}-01"


@pytest.fixture
def spans():
    return InMemorySpanExporter()


@pytest.fixture
async def server(spans):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    # These pods need neither the API server nor the bus.
    lookups = Lookup(None, None, PROFILES, WorkloadProfile), Lookup(None, None, GPU_POOLS, GpuPool)
    gate = Gate(Defaults("nvidia"), *lookups, QuotaAnswers(None, None), None)
    reviewer = Reviewer(gate, provider.get_tracer("test"), CollectorRegistry())
    server = ReviewServer(reviewer)
    await server.runner.setup()
    await web.TCPSite(server.runner, "127.0.0.1", 0).start()
    yield server
    await server.runner.cleanup()


@pytest.fixture
async def client(server):
    async with ClientSession(f"http://127.0.0.1:{server.runner.addresses[0][1]}") as client:
        yield client


async def review(client, pod, headers=None):
    body = {"request": {"uid": "u1", "object": pod}}
    reply = await (await client.post("/mutate", json=body, headers=headers)).json()
    assert reply["response"]["uid"] == "u1"
    return reply["response"]


async def traceparent_after(client, on_pod, headers):
    pod = gpu_pod(annotations={names.TRACEPARENT: on_pod} if on_pod else None)
    patch = json.loads(base64.b64decode((await review(client, pod, headers))["patch"]))
    return jsonpatch.apply_patch(pod, patch)["metadata"]["annotations"][names.TRACEPARENT]


async def test_a_caller_that_hangs_up_mid_review_is_no_fault(client, caplog):
    _, writer = await asyncio.open_connection("127.0.0.1", (await client.get("/")).url.port)
    writer.write(b"POST /mutate HTTP/1.1\r\nHost: webhook\r\nContent-Length: 9\r\n\r\n{")
    await review(client, gpu_pod())
    writer.close()
    await writer.wait_closed()

    assert (await review(client, gpu_pod()))["allowed"]
    assert caplog.records == []


async def test_a_webhook_that_leaves_ends_its_reviews_and_sends_other_callers_on(server, spans):
    body = json.dumps({"request": {"uid": "u1", "object": gpu_pod()}}).encode()
    head = b"POST /mutate HTTP/1.1\r\nHost: webhook\r\nContent-Length: %d\r\n\r\n" % len(body)
    from_slow, slow = await asyncio.open_connection(*server.runner.addresses[0])
    from_idle, idle = await asyncio.open_connection(*server.runner.addresses[0])
    slow.write(head)
    idle.write(head + body)
    await from_idle.readuntil(b"}}")

    leaving = asyncio.create_task(server.leave())

    farewell = await from_idle.readuntil(b"\r\n\r\n")
    assert farewell.startswith(b"HTTP/1.1 503")
    assert b"Retry-After: 0" in farewell
    idle.write(head + body)
    assert (await from_idle.read()).startswith(b"HTTP/1.1 503")
    slow.write(body)
    assert (await from_slow.read()).startswith(b"HTTP/1.1 200")
    await leaving
    assert len(spans.get_finished_spans()) == 2
    slow.close()
    idle.close()


async def test_a_trace_on_the_pod_is_continued_and_kept(client, spans):
    assert await traceparent_after(client, ON_POD, {"traceparent": IN_HEADER}) == ON_POD
    (span,) = spans.get_finished_spans()
    assert f"{span.context.trace_id:032x}" == "a" * 32


@pytest.mark.parametrize("on_pod", [None, "nonsense"])
@pytest.mark.parametrize("headers", [None, {"Traceparent": IN_HEADER}], ids=["new", "header"])
async def test_otherwise_the_reviews_span_is_written(client, spans, on_pod, headers):
    written = await traceparent_after(client, on_pod, headers)
    (span,) = spans.get_finished_spans()
    assert written.startswith(f"00-{span.context.trace_id:032x}-{span.context.span_id:016x}-")
    assert ("b" * 32 in written) == bool(headers)


async def test_a_refusal_marks_its_span(client, spans):
    response = await review(client, manifest({"share": "25"}))
    assert not response["allowed"]
    assert "write 25%" in response["status"]["message"]
    assert spans.get_finished_spans()[0].status.status_code is StatusCode.ERROR


@pytest.mark.parametrize(
    "pod",
    [None, {}, gpu_pod(containers=None), gpu_pod(volumes=[{"hostPath": 1}])],
    ids=["null", "empty", "no-containers", "bad-volume"],
)
async def test_a_malformed_pod_is_refused(client, pod):
    assert not (await review(client, pod))["allowed"]
    assert (await review(client, gpu_pod()))["allowed"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"{}", b"\xff", b'{"request":{"object":' + b"[" * 100_000],
    ids=["empty", "cut", "list", "no-request", "binary", "deep"],
)
async def test_what_is_no_review_is_a_bad_request(client, body):
    response = await client.post("/mutate", data=body)
    assert response.status == 400
    assert "expected an AdmissionReview" in await response.text()

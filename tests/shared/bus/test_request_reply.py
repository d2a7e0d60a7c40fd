import asyncio
from types import SimpleNamespace

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client import CollectorRegistry

from gpuweave.shared.api.bus import SUBJECT_PREFIX, Answer, Asked, Endpoint, ErrorCode
from gpuweave.shared.api.subjects import inbox_prefix
from gpuweave.shared.bus.access import BusAccess
from gpuweave.shared.bus.client import TIMEOUT_HEADER, Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.server import MOST_AT_ONCE, BusServer


class Ping(Asked, frozen=True):
    text: str = ""


class Pong(Answer, frozen=True):
    text: str


ECHO = Endpoint("test.echo", Ping, Pong)
TRACER = TracerProvider(shutdown_on_exit=False).get_tracer("test")


async def serve(bus, handler, **options):
    server = BusServer(bus, TRACER, CollectorRegistry())
    await server.serve(ECHO, handler, **options)
    return server


async def code_of(call):
    with pytest.raises(BusError) as failure:
        await call
    return failure.value.code


async def test_handlers_run_at_once_up_to_a_bound_and_the_rest_are_told_busy(bus):
    together, let_go = asyncio.Barrier(4), asyncio.Event()

    async def handler(request):
        await together.wait()
        await let_go.wait()
        return Pong(request.text)

    await serve(bus, handler, most_at_once=3)
    calls = asyncio.gather(*(bus.call(ECHO, Ping(text)) for text in "abc"))
    await together.wait()

    assert await code_of(bus.call(ECHO, Ping())) == ErrorCode.BUSY
    let_go.set()
    assert await calls == [Pong("a"), Pong("b"), Pong("c")]


@pytest.mark.parametrize(
    ("error", "code"),
    [(BusError(ErrorCode.NOT_FOUND, "no"), "not_found"), (KeyError("secret"), "internal")],
)
async def test_a_failure_is_a_typed_reply(bus, error, code):
    async def handler(request):
        raise error

    await serve(bus, handler)

    assert await code_of(bus.call(ECHO, Ping())) == code


async def test_a_handler_is_stopped_at_the_callers_deadline(bus):
    await serve(bus, lambda request: asyncio.Event().wait())

    reply = await bus.nats.request(
        SUBJECT_PREFIX + ECHO.name, b"", 5, headers={TIMEOUT_HEADER: "20"}
    )

    assert b'"code":"timeout"' in reply.data


async def test_the_callers_trace_goes_on_in_the_handler(bus):
    async def handler(request):
        return Pong(str(trace.get_current_span().get_span_context().trace_id))

    await serve(bus, handler)

    with TRACER.start_as_current_span("caller") as span:
        assert await bus.call(ECHO, Ping()) == Pong(str(span.get_span_context().trace_id))


async def test_a_request_whose_reply_would_not_go_to_an_inbox_is_not_run(bus):
    seen = []

    async def handler(request):
        seen.append(request.text)
        return Pong("")

    await serve(bus, handler)
    await bus.nats.publish(SUBJECT_PREFIX + ECHO.name, b'{"text": "no"}', reply="test.elsewhere")
    await bus.call(ECHO, Ping("yes"))

    assert seen == ["yes"]


async def test_an_oversized_reply_is_an_error_and_the_connection_lives(bus):
    async def handler(request):
        return Pong(request.text * 2_000_000)

    await serve(bus, handler)

    assert await code_of(bus.call(ECHO, Ping("x"))) == ErrorCode.TOO_LARGE
    assert await bus.call(ECHO, Ping()) == Pong("")


async def test_draining_finishes_what_has_begun_and_takes_no_more(bus):
    begun = asyncio.Event()

    async def handler(request):
        begun.set()
        await asyncio.sleep(0.05)
        return Pong("done")

    server = await serve(bus, handler)
    call = asyncio.create_task(bus.call(ECHO, Ping()))
    await begun.wait()
    await server.drain(5)

    assert await call == Pong("done")
    assert await code_of(bus.call(ECHO, Ping())) == ErrorCode.UNAVAILABLE


@pytest.mark.parametrize("backlog", [False, True], ids=["begun", "still-queued"])
async def test_a_service_that_stops_leaves_no_request_unanswered(bus, open_server, backlog):
    begun = asyncio.Event()

    async def handler(request):
        if request.text == "endless":
            begun.set()
            await asyncio.Event().wait()
        return Pong("done")

    async def rest(_):
        if backlog and begun.is_set():
            await asyncio.Event().wait()

    async with await Bus.connect(open_server, "stopping") as stopping:
        server = BusServer(stopping, TRACER, CollectorRegistry(), rest)
        await server.serve(ECHO, handler)
        for _ in range(2):
            await stopping.nats.flush()
        endless = asyncio.create_task(bus.call(ECHO, Ping("endless")))
        await begun.wait()
        calls = [asyncio.create_task(bus.call(ECHO, Ping())) for _ in range(200)]
        await asyncio.sleep(0)
        for _ in range(2 * backlog):
            await bus.nats.flush()
        await server.drain(0.2)

    with pytest.raises(BusError, match="is stopping"):
        await endless
    for reply in await asyncio.gather(*calls, return_exceptions=True):
        if backlog or reply != Pong("done"):
            assert "is stopping" in str(reply) or reply.code is ErrorCode.UNAVAILABLE


async def test_a_call_that_is_cancelled_as_its_reply_comes_ends_cancelled(bus):
    async def handler(request):
        (reply,) = bus.nats._resp_map.values()
        reply.add_done_callback(lambda _: call.cancel())
        return Pong("done")

    await serve(bus, handler)
    call = asyncio.create_task(bus.call(ECHO, Ping()))

    with pytest.raises(asyncio.CancelledError):
        await call


async def test_a_failed_connection_names_the_address_and_not_the_password():
    with pytest.raises(BusError, match=r"127\.0\.0\.1:notaport") as failure:
        await Bus.connect(BusAccess("nats://user:hunter2@127.0.0.1:notaport"), "test")

    assert "hunter2" not in str(failure.value)


async def test_a_subject_that_is_not_text_does_not_deafen_the_connection(bus):
    async def handler(request):
        return Pong("alive")

    await serve(bus, handler)
    await bus.nats.flush()
    server = bus.nats.connected_url
    reader, writer = await asyncio.open_connection(server.hostname, server.port)
    writer.write(b"PUB gpuweave.v1.test.echo _INBOX.caf\xe9 2\r\n{}\r\nPING\r\n")
    await reader.readuntil(b"PONG")
    writer.close()

    assert await bus.call(ECHO, Ping(), timeout=3) == Pong("alive")


async def test_each_request_of_a_flood_is_answered_and_another_caller_is_served(bus, open_server):
    let_go, codes = asyncio.Event(), asyncio.Queue()

    async def handler(request):
        if not request.text:
            await let_go.wait()
        return Pong(request.text)

    async def count(message):
        codes.put_nowait(b'"busy"' in message.data)

    await serve(bus, handler)
    await bus.nats.flush()
    access = BusAccess(open_server.url, inbox=inbox_prefix("webhook"))
    async with await Bus.connect(access, "test") as other:
        await other.nats.subscribe("_INBOX.flood", cb=count)
        for _ in range(20_000):
            await other.nats.publish(SUBJECT_PREFIX + ECHO.name, b"", reply="_INBOX.flood")

        assert all([await codes.get() for _ in range(20_000 - MOST_AT_ONCE)])
        assert await other.call(ECHO, Ping("served")) == Pong("served")
        let_go.set()
        for _ in range(MOST_AT_ONCE):
            await codes.get()


@pytest.mark.parametrize(
    ("body", "header", "said"),
    [
        (b" " * 70_000, "", "at most 65536 bytes"),
        (b"", "x" * 20_000, "headers 16384"),
        (b'{"text":' + b"[" * 60_000, "", "Expected `str`"),
    ],
    ids=["body", "headers", "deep"],
)
async def test_a_request_past_a_limit_is_told_why(bus, body, header, said):
    await serve(bus, None)

    reply = await bus.nats.request(SUBJECT_PREFIX + ECHO.name, body, 5, headers={"x": header})

    assert said in reply.data.decode()


@pytest.mark.parametrize("is_held", [True, False])
async def test_only_the_holder_of_the_lease_says_busy(bus, is_held, monkeypatch):
    """The first request is late, and the second finds no room in the queue or is late too."""
    monkeypatch.setattr("gpuweave.shared.bus.server.LONGEST_WAIT_SECONDS", -1)
    renewed = asyncio.Event()
    if is_held:
        renewed.set()
    lease = SimpleNamespace(is_held=is_held, held=renewed.wait)
    await BusServer(bus, TRACER, CollectorRegistry(), lease=lease).serve(ECHO, None, 1)

    seconds = 10 if is_held else 0.3
    codes = await asyncio.gather(*(code_of(bus.call(ECHO, Ping(), seconds)) for _ in "ab"))

    assert codes == [ErrorCode.BUSY if is_held else ErrorCode.TIMEOUT] * 2

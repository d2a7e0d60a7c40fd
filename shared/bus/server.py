"""Answers typed requests: concurrently, within a deadline, and always with a reply."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

import msgspec
import nats.errors
from nats.aio.subscription import Subscription
from opentelemetry import context
from opentelemetry.trace import SpanKind, StatusCode, Tracer, get_current_span, set_span_in_context
from prometheus_client import CollectorRegistry, Counter

from gpuweave.shared.api.bus import SUBJECT_PREFIX, Endpoint, ErrorCode, Reply, Request
from gpuweave.shared.api.callers import (
    ANY_INTEGRATOR,
    Forbidden,
    caller_of,
    censor,
    censor_reply,
    confine,
)
from gpuweave.shared.api.subjects import BUS_USERS, inbox_prefix
from gpuweave.shared.bus.client import (
    DEFAULT_TIMEOUT,
    MAX_BODY_BYTES,
    TIMEOUT_HEADER,
    Bus,
    trace_headers,
)
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.turns import LONGEST_WAIT_SECONDS, MOST_BYTES_A_CALLER, Rest, Turns
from gpuweave.shared.telemetry import parent_context

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 64 * 1024
MAX_HEADER_BYTES = 16 * 1024
MOST_AT_ONCE = 1024
# A service asks on behalf of its own callers, of whom one may flood it.
MOST_AT_ONCE_FROM_A_SERVICE = 4 * MOST_AT_ONCE
_LONGEST_TIMEOUT = 60.0
_SERVICE_INBOXES = frozenset(map(inbox_prefix, BUS_USERS))

_TOO_LARGE = BusError(
    ErrorCode.TOO_LARGE,
    f"a request is at most {MAX_REQUEST_BYTES} bytes, and its headers {MAX_HEADER_BYTES}",
).encode()
_STOPPING = BusError(
    ErrorCode.TIMEOUT, "the service is stopping; it may have taken effect, and is safe to repeat"
).encode()


class _Received(NamedTuple):
    name: str
    handle: Callable[[str, bytes], Awaitable[bytes]]
    bus: Bus
    """Only the connection that received a request may answer it."""
    subject: str
    reply: str
    body: bytes
    headers: bytes


class Lease(Protocol):
    @property
    def is_held(self) -> bool: ...

    async def held(self) -> None: ...


class BusServer:
    def __init__(
        self,
        bus: Bus,
        tracer: Tracer,
        metrics: CollectorRegistry,
        rest: Rest | None = None,
        lease: Lease | None = None,
    ) -> None:
        """With a `lease`, nobody is told `busy` unless it is held: another may be answering."""
        self._lease = lease
        self._bus = bus
        self._tracer = tracer
        self._listening: list[Bus] = []
        self._subscriptions: list[Subscription] = []
        self._turns = Turns(self._answer, rest)
        self._answered = Counter(
            "gpuweave_bus_requests", "Bus requests answered.", ["subject", "code"], registry=metrics
        )

    async def serve(
        self,
        endpoint: Endpoint[Request, Reply],
        handler: Callable[[Request], Awaitable[Reply]],
        most_at_once: int | None = None,
    ) -> None:
        """`most_at_once` holds each caller to less than usual, on this subject alone.

        There is no queue group: in one, a frozen former leader would swallow its share.
        """
        decode = msgspec.json.Decoder(endpoint.request).decode
        subject = SUBJECT_PREFIX + endpoint.name

        async def handle(heard: str, body: bytes) -> bytes:
            try:
                request = decode(body or b"{}")
            except ValueError as error:
                fields = ", ".join(f.encode_name for f in msgspec.structs.fields(endpoint.request))  # type: ignore[arg-type]
                message = f"{error}. {endpoint.name} takes a JSON object with: {fields}"
                raise BusError(ErrorCode.INVALID, message) from error
            if heard == subject:
                reply = msgspec.json.encode(await handler(request))
            else:
                caller = caller_of(heard)
                get_current_span().set_attribute("gpuweave.integrator", caller.name)
                try:
                    answer = await handler(confine(endpoint, request, caller))
                except Forbidden as error:
                    raise BusError(ErrorCode.FORBIDDEN, str(error)) from error
                except BusError as error:
                    raise BusError(error.code, censor(str(error), caller)) from error
                reply = msgspec.json.encode(censor_reply(msgspec.to_builtins(answer), caller))
            if len(reply) > MAX_BODY_BYTES:
                message = f"a reply is at most {MAX_BODY_BYTES} bytes: lower `limit`"
                raise BusError(ErrorCode.TOO_LARGE, message)
            return reply

        async def receive(bus: Bus, heard: str, reply: str, body: bytes, headers: bytes) -> None:
            # Any other subject would let a caller make us write where it may not.
            if not reply.startswith("_INBOX" if heard == subject else "_R_."):
                self._answered.labels(endpoint.name, "no_inbox").inc()
                return
            if len(body) > MAX_REQUEST_BYTES or len(headers) > MAX_HEADER_BYTES:
                self._answered.labels(endpoint.name, ErrorCode.TOO_LARGE).inc()
                await bus.send(reply, _TOO_LARGE)
                return
            if self._turns.is_finished:
                await bus.send(reply, _STOPPING)
                return
            caller, most = _own_caller(reply) if heard == subject else _integrator(heard)
            if most_at_once:
                caller, most = f"{caller} {endpoint.name}", most_at_once
            received = _Received(endpoint.name, handle, bus, heard, reply, body, headers)
            if not self._turns.offer(caller, received, len(body) + len(headers), most):
                self._answered.labels(endpoint.name, ErrorCode.BUSY).inc()
                if self._lease is None or self._lease.is_held:
                    await bus.send(reply, _too_many(most))

        # On one connection, the store's replies and the webhook's calls would queue behind an
        # integrator's flood.
        outer = await self._bus.twin()
        self._listening = [outer, self._bus]
        self._subscriptions += [
            await outer.receive(ANY_INTEGRATOR.subject_prefix + endpoint.name, receive),
            await self._bus.receive(subject, receive),
        ]

    async def drain(self, seconds: float) -> None:
        """Takes no more requests, and gives those under way `seconds` to finish."""
        for subscription in self._subscriptions:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
        # What the server sent before it heard of that must still be answered.
        await asyncio.gather(*map(_hear_out, self._listening))
        for received in await self._turns.finish(seconds):
            await received.bus.send(received.reply, _STOPPING)

    async def _refuse_as_late(self) -> bytes:
        if self._lease is not None:
            await self._lease.held()
        message = (
            f"not begun in {LONGEST_WAIT_SECONDS:g} s, as the service has "
            "too much to do: retry after a pause, with fewer requests at once"
        )
        raise BusError(ErrorCode.BUSY, message)

    async def _answer(self, received: _Received, waited: float) -> None:
        name, headers = received.name, _headers(received.headers)
        parent = parent_context(headers.get("traceparent"))
        span = self._tracer.start_span(name, parent, SpanKind.SERVER)
        # The context is this task's own, and ends with it.
        context.attach(set_span_in_context(span, parent))
        code, sampled = "ok", span.is_recording()
        try:
            if waited > LONGEST_WAIT_SECONDS:
                work: Awaitable[bytes] = self._refuse_as_late()
            else:
                work = received.handle(received.subject, received.body)
            body = await _within(_timeout(headers), waited, work)
        except BusError as error:
            code, body = error.code, error.encode()
            span.set_status(StatusCode.ERROR, code)
        except asyncio.CancelledError:
            await received.bus.send(received.reply, _STOPPING)
            raise
        finally:
            span.end()
        self._answered.labels(name, code).inc()
        await received.bus.send(received.reply, body, trace_headers() if sampled else None)


async def _hear_out(bus: Bus) -> None:
    # nats-py sends its PING ahead of what it has buffered, so only the second round trip shows
    # that all is in.
    with suppress(nats.errors.Error):
        for _ in range(2):
            if bus.nats.is_connected:
                await bus.nats.flush(1)


@cache
def _too_many(most: int) -> bytes:
    message = (
        f"a caller may have {most:,} requests under way, of {MOST_BYTES_A_CALLER >> 20} MiB "
        "in all: retry after a pause"
    )
    return BusError(ErrorCode.BUSY, message).encode()


def _own_caller(reply: str) -> tuple[str, int]:
    """A service, known by its inbox, or else the operator. With how many requests it may have."""
    inbox = reply.partition(".")[0]
    return (inbox, MOST_AT_ONCE_FROM_A_SERVICE) if inbox in _SERVICE_INBOXES else ("", MOST_AT_ONCE)


@lru_cache(maxsize=256)
def _integrator(subject: str) -> tuple[str, int]:
    return caller_of(subject).name, MOST_AT_ONCE


def _headers(block: bytes) -> dict[str, str]:
    fields = (line.partition(":") for line in block.decode(errors="replace").split("\r\n"))
    return {key.strip().lower(): value.strip() for key, _, value in fields}


def _timeout(headers: dict[str, str]) -> float:
    try:
        return max(0, min(int(headers[TIMEOUT_HEADER]), _LONGEST_TIMEOUT * 1000)) / 1000
    except (KeyError, ValueError):
        return DEFAULT_TIMEOUT


async def _within(seconds: float, waited: float, work: Awaitable[bytes]) -> bytes:
    try:
        async with asyncio.timeout(seconds - waited):
            return await work
    except BusError:
        raise
    except TimeoutError as error:
        message = f"not done in {seconds:g} s; it may still take effect, and is safe to repeat"
        raise BusError(ErrorCode.TIMEOUT, message) from error
    except Exception as error:
        log.exception("a bus handler failed")
        raise BusError(ErrorCode.INTERNAL, "the service failed: see its log") from error

"""Answers typed requests: concurrently, within a deadline, and always with a reply."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
import nats.errors
from nats.aio.msg import Msg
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
from gpuweave.shared.bus.client import (
    DEFAULT_TIMEOUT,
    MAX_BODY_BYTES,
    TIMEOUT_HEADER,
    Bus,
    trace_headers,
)
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.telemetry import parent_context

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 64 * 1024
_LONGEST_TIMEOUT = 60.0


class BusServer:
    def __init__(
        self, bus: Bus, tracer: Tracer, metrics: CollectorRegistry, most_at_once: int = 1024
    ) -> None:
        self._bus = bus
        self._tracer = tracer
        self._most_at_once = most_at_once
        self._subscriptions: list[Subscription] = []
        self._running: set[asyncio.Task[None]] = set()
        self._answered = Counter(
            "gpuweave_bus_requests", "Bus requests answered.", ["subject", "code"], registry=metrics
        )

    async def serve(
        self, endpoint: Endpoint[Request, Reply], handler: Callable[[Request], Awaitable[Reply]]
    ) -> None:
        """There is no queue group: in one, a frozen former leader would swallow its share."""
        decode = msgspec.json.Decoder(endpoint.request).decode
        subject = SUBJECT_PREFIX + endpoint.name

        async def handle(received: Msg) -> bytes:
            body = received.data
            if len(body) > MAX_REQUEST_BYTES:
                message = f"a request is at most {MAX_REQUEST_BYTES} bytes"
                raise BusError(ErrorCode.TOO_LARGE, message)
            try:
                request = decode(body or b"{}")
            except (ValueError, RecursionError) as error:
                fields = ", ".join(f.encode_name for f in msgspec.structs.fields(endpoint.request))  # type: ignore[arg-type]
                message = f"{error}. {endpoint.name} takes a JSON object with: {fields}"
                raise BusError(ErrorCode.INVALID, message) from error
            if received.subject == subject:
                reply = msgspec.json.encode(await handler(request))
            else:
                caller = caller_of(received.subject)
                get_current_span().set_attribute("gpuweave.integrator", caller.name)
                try:
                    answer = await handler(confine(endpoint, request, caller))
                except Forbidden as error:
                    raise BusError(ErrorCode.FORBIDDEN, str(error)) from error
                except BusError as error:
                    raise BusError(error.code, censor(str(error), caller)) from error
                reply = msgspec.json.encode(censor_reply(msgspec.to_builtins(answer), caller))
            if len(reply) > MAX_BODY_BYTES:
                raise BusError(ErrorCode.TOO_LARGE, "the reply is too large: lower `limit`")
            return reply

        async def dispatch(message: Msg) -> None:
            # Any other subject would let a caller make us write where it may not.
            if not message.reply.startswith("_INBOX" if message.subject == subject else "_R_."):
                self._answered.labels(endpoint.name, "no_inbox").inc()
            elif len(self._running) >= self._most_at_once:
                busy = BusError(ErrorCode.BUSY, "too many requests at once: retry after a pause")
                self._answered.labels(endpoint.name, busy.code).inc()
                await self._bus.send(message.reply, busy.encode())
            else:
                task = asyncio.create_task(self._answer(endpoint.name, handle, message))
                self._running.add(task)
                task.add_done_callback(self._running.discard)

        for heard in (ANY_INTEGRATOR.subject_prefix + endpoint.name, subject):
            self._subscriptions.append(
                await self._bus.nats.subscribe(
                    heard, cb=dispatch, pending_msgs_limit=16384, pending_bytes_limit=16 << 20
                )
            )

    async def drain(self, seconds: float) -> None:
        """Takes no more requests, and gives those under way `seconds` to finish."""
        for subscription in self._subscriptions:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
        if self._running:
            _, late = await asyncio.wait(self._running, timeout=seconds)
            for task in late:
                task.cancel()

    async def _answer(
        self, name: str, handle: Callable[[Msg], Awaitable[bytes]], message: Msg
    ) -> None:
        headers = {key.lower(): value for key, value in (message.headers or {}).items()}
        parent = parent_context(headers.get("traceparent"))
        span = self._tracer.start_span(name, parent, SpanKind.SERVER)
        # The context is this task's own, and ends with it.
        context.attach(set_span_in_context(span, parent))
        code, sampled = "ok", span.is_recording()
        try:
            body = await _within(_timeout(headers), handle(message))
        except BusError as error:
            code, body = error.code, error.encode()
            span.set_status(StatusCode.ERROR, code)
        finally:
            span.end()
        self._answered.labels(name, code).inc()
        await self._bus.send(message.reply, body, trace_headers() if sampled else None)


def _timeout(headers: dict[str, str]) -> float:
    try:
        return max(0, min(int(headers[TIMEOUT_HEADER]), _LONGEST_TIMEOUT * 1000)) / 1000
    except (KeyError, ValueError):
        return DEFAULT_TIMEOUT


async def _within(seconds: float, work: Awaitable[bytes]) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except BusError:
        raise
    except TimeoutError as error:
        message = f"not done in {seconds:g} s; it may still take effect, and is safe to repeat"
        raise BusError(ErrorCode.TIMEOUT, message) from error
    except Exception as error:
        log.exception("a bus handler failed")
        raise BusError(ErrorCode.INTERNAL, "the service failed: see its log") from error

"""The connection to NATS, and typed requests over it."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.aio.transport import TcpTransport
from opentelemetry import trace

from gpuweave.shared.api.bus import (
    SUBJECT_PREFIX,
    Endpoint,
    ErrorCode,
    ErrorReply,
    PageRequest,
    Reply,
    Request,
)
from gpuweave.shared.api.callers import events_prefix
from gpuweave.shared.api.gpu_messages import Grant
from gpuweave.shared.bus.access import BusAccess, Login
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.keys import RETRY_SECONDS, Keys
from gpuweave.shared.telemetry import traceparent_of

log = logging.getLogger(__name__)

TIMEOUT_HEADER = "gpuweave-timeout-ms"
DEFAULT_TIMEOUT = 10.0
# The server counts headers against its 1 MiB, and closes the connection for good when over.
MAX_BODY_BYTES = 900_000
_SECOND_TRY_SECONDS = 1
_RECEIVED_IN_A_TURN = 1000


class _HasNext(Protocol):
    @property
    def next(self) -> str: ...


Paged = TypeVar("Paged", bound=PageRequest)
Page = TypeVar("Page", bound=_HasNext)


class _Client(Client):
    def __init__(self) -> None:
        super().__init__()
        self._received = itertools.count(1)
        self.receivers: dict[int, Callable[[str, str, bytes, bytes], Awaitable[None]]] = {}

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        # A subject that is not UTF-8 would end the read loop, and leave the connection deaf.
        with suppress(UnicodeDecodeError):
            if receive := self.receivers.get(sid):
                with suppress(nats.errors.Error):
                    await receive(subject.decode(), reply.decode(), data, headers or b"")
                # A pong can wait long behind a flood, which shows as well that the server lives.
                self._pings_outstanding = 0
                if not next(self._received) % _RECEIVED_IN_A_TURN:
                    await asyncio.sleep(0)
            else:
                await super()._process_msg(sid, subject, reply, data, headers)

    async def request(self, *args: Any, **options: Any) -> Msg:
        # Python 3.11's wait_for drops a cancellation that comes together with the reply.
        task = asyncio.current_task()
        assert task is not None
        cancellations = task.cancelling()
        try:
            return await super().request(*args, **options)
        finally:
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError

    async def _read_loop(self) -> None:
        # Over TLS the reader is not told of its transport, and would buffer a flood without bound.
        link: Any = self._transport
        if isinstance(self._transport, TcpTransport) and link and not link._io_reader._transport:
            link._io_reader.set_transport(link._io_writer.transport)
        await super()._read_loop()

    async def _flusher(self) -> None:
        # Left in parts, each message would be a TLS record of its own.
        link: Any = self._transport
        link.writelines = lambda parts: link.write(b"".join(parts))
        await super()._flusher()

    async def _attempt_reconnect(self) -> None:
        # Closing TLS politely would wait 30 s for a server that is frozen or cut off.
        if stream := getattr(self._transport, "_io_writer", None):
            stream.transport.abort()
        # Unshuffled, the server that has just failed comes last.
        self.options["dont_randomize"] = True
        await super()._attempt_reconnect()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """asyncio warns at every TLS close, since nats-py never tells its reader of the upgrade."""
    return not str(record.msg).startswith("returning true from eof_received()")


class Bus:
    """Use it as an async context manager."""

    def __init__(self) -> None:
        self.nats = _Client()
        self.on_reconnect: list[Callable[[], None]] = []
        self._closed = asyncio.Event()
        self._has_connected = False
        self._origin: tuple[BusAccess, str] | None = None
        self._twin: Bus | None = None

    @classmethod
    async def connect(cls, access: BusAccess, name: str, *, wait: bool = False) -> Self:
        """With `wait`, keeps trying until NATS is up. Once connected, it reconnects for ever."""
        logging.getLogger("asyncio").addFilter(_is_worth_logging)
        bus = cls()
        bus._origin = access, name
        last_error = ""
        failures = itertools.count(1)
        keys = await Keys.read(access.login or Login, wait)

        async def failed(error: Exception) -> None:
            nonlocal last_error
            if wait and repr(error) != last_error:
                log.warning("NATS: %r", error)
            if not (wait or bus._has_connected):
                # nats-py can swallow the cancellation, and would then try for ever.
                if patience.expired():
                    raise TimeoutError
                if next(failures) == len(servers):
                    patience.reschedule(asyncio.get_running_loop().time() + _SECOND_TRY_SECONDS)
            # The first failure is the telling one: a refused login also breaks the next attempt.
            last_error = repr(error) if wait else last_error or repr(error)
            keys.refresh()

        async def reconnected() -> None:
            log.info("reconnected to NATS")
            for callback in bus.on_reconnect:
                callback()

        async def closed() -> None:
            bus._closed.set()

        # Credentials come before the @, and must reach no log.
        servers = [server.strip() for server in access.url.split(",")]
        where = ", ".join(server.rpartition("@")[2] for server in servers)
        try:
            async with asyncio.timeout(None if wait else DEFAULT_TIMEOUT) as patience:
                await bus.nats.connect(
                    servers,
                    name=name,
                    inbox_prefix=access.inbox,
                    **keys.options(),
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=RETRY_SECONDS,  # type: ignore[arg-type]
                    ping_interval=1,
                    max_outstanding_pings=3,
                    connect_timeout=5,
                    error_cb=failed,
                    reconnected_cb=reconnected,
                    closed_cb=closed,
                )
        except (TimeoutError, OSError, ValueError, nats.errors.Error) as error:
            message = f"cannot connect to NATS at {where}: {last_error or repr(error)}"
            raise BusError(ErrorCode.UNAVAILABLE, message) from error
        bus._has_connected = True
        return bus

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._twin:
            await self._twin.__aexit__()
        with suppress(OSError, RuntimeError, nats.errors.Error):
            await self.nats.close()

    async def until_lost(self) -> None:
        """Raises when the server closes the connection for good, which reconnection never mends."""
        await self._closed.wait()
        raise BusError(ErrorCode.UNAVAILABLE, f"NATS closed the connection: {self.nats.last_error}")

    async def twin(self) -> "Bus":
        """A second connection with the same login. It ends with this one."""
        if self._twin is None:
            assert self._origin is not None
            self._twin = await Bus.connect(*self._origin, wait=True)
            self._twin._closed = self._closed
        return self._twin

    async def receive(
        self, subject: str, on_message: Callable[["Bus", str, str, bytes, bytes], Awaitable[None]]
    ) -> Subscription:
        """`on_message` gets this bus, the subject, the reply subject, the body and raw headers.

        It runs in the read loop, so it must be quick. nats-py's own queue would drop messages
        in silence when full.
        """
        subscription = await self.nats.subscribe(subject)
        self.nats.receivers[subscription._id] = partial(on_message, self)
        return subscription

    async def call(
        self, endpoint: Endpoint[Request, Reply], request: Request, timeout: float = DEFAULT_TIMEOUT
    ) -> Reply:
        reply = await self.call_raw(endpoint.name, msgspec.json.encode(request), timeout)
        return msgspec.json.decode(reply, type=endpoint.reply)

    async def pages(
        self, endpoint: Endpoint[Paged, Page], request: Paged, timeout: float = DEFAULT_TIMEOUT
    ) -> AsyncIterator[Page]:
        """`timeout` is for each page."""
        while True:
            page = await self.call(endpoint, request, timeout)
            yield page
            if not page.next:
                return
            request = msgspec.structs.replace(request, cursor=page.next)

    async def call_raw(self, name: str, body: bytes, timeout: float = DEFAULT_TIMEOUT) -> bytes:
        if len(body) > MAX_BODY_BYTES:
            raise BusError(ErrorCode.TOO_LARGE, f"a request is at most {MAX_BODY_BYTES} bytes")
        headers = {TIMEOUT_HEADER: str(round(timeout * 1000)), **trace_headers()}
        try:
            reply = await self.nats.request(SUBJECT_PREFIX + name, body, timeout, headers=headers)
        except nats.errors.NoRespondersError as error:
            message = f"no service answers {name}: it is down, or between leaders"
            raise BusError(ErrorCode.UNAVAILABLE, message) from error
        except TimeoutError as error:
            message = f"no reply to {name} in {timeout:g} s; it may have taken effect"
            raise BusError(ErrorCode.TIMEOUT, message) from error
        except nats.errors.Error as error:
            raise BusError(ErrorCode.UNAVAILABLE, f"cannot send {name}: {error}") from error
        if failure := msgspec.json.decode(reply.data, type=ErrorReply).error:
            raise BusError(failure.code, failure.message)
        return reply.data

    async def send(self, subject: str, body: bytes, headers: dict[str, str] | None = None) -> None:
        """At most once: with NATS away and the buffer full, the message is dropped."""
        with suppress(nats.errors.OutboundBufferLimitError, nats.errors.ConnectionClosedError):
            await self.nats.publish(subject, body, headers=headers or None)

    async def publish(self, name: str, grant: Grant, traceparent: str | None = None) -> None:
        headers = {"traceparent": traceparent} if traceparent else None
        body = msgspec.json.encode(grant)
        await self.send(SUBJECT_PREFIX + name, body, headers)
        await self.send(events_prefix(grant.namespace, grant.kind) + name, body, headers)


def trace_headers() -> dict[str, str]:
    traceparent = traceparent_of(trace.get_current_span())
    return {"traceparent": traceparent} if traceparent else {}

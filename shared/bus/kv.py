"""A JetStream KV bucket in which every write is a compare-and-swap."""

import asyncio
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import nats.errors
from nats.js import errors as js
from nats.js.api import StreamState
from nats.js.kv import KeyValue

from gpuweave.shared.bus.client import MAX_BODY_BYTES, Bus
from gpuweave.shared.bus.receipts import Contents
from gpuweave.shared.errors import GpuweaveError

log = logging.getLogger(__name__)

ABSENT = 0
"""The revision of a key that does not exist."""

_TIMEOUT_SECONDS = 2
_ASK_SECONDS = 0.2
_SILENCE_SECONDS = 20


class StoreUnavailable(GpuweaveError):
    """No answer, or no bucket. A write may still land later."""


class WrongRevision(GpuweaveError):
    """The key has changed, perhaps by an earlier write of ours that seemed to fail."""


class Entry(NamedTuple):
    value: bytes
    revision: int


def encode_key(*parts: str) -> str:
    """Any text is safe in a part: what keys forbid, and the dot, becomes `=XX`."""
    return ".".join(
        re.sub(rb"[^A-Za-z0-9_-]", lambda m: b"=%02X" % m[0][0], part.encode()).decode() or "="
        for part in parts
    )


class Bucket:
    def __init__(self, bus: Bus, name: str, replicas: int = 1) -> None:
        self.bus = bus
        self._js = bus.nats.jetstream(timeout=_TIMEOUT_SECONDS)
        self._name = name
        self._replicas = replicas
        self._stream = f"KV_{name}"
        self._subject = f"$KV.{name}."
        # Reads go to the stream's leader whatever the bucket allows: a replica may lag.
        self._kv = KeyValue(name, self._stream, self._subject, self._js, direct=False)
        self._is_away = True
        self._reaching = asyncio.Lock()
        bus.on_reconnect.append(self._may_be_away)

    async def open(self) -> Contents:
        """Creates the bucket if it is missing, and says what it holds."""
        with self._translated():
            try:
                state = await self._state()
            except js.NotFoundError:
                await self._js.create_key_value(
                    bucket=self._name, replicas=self._replicas, direct=False
                )
                state = await self._state()
            return Contents(state.messages, state.last_seq)

    async def reach(self) -> None:
        """Waits until the bucket answers, and creates it if need be. Free while all goes well."""
        if self._is_away:
            async with self._reaching:
                said = ""
                while self._is_away:
                    await self._until_jetstream_answers()
                    try:
                        await self.open()
                        self._is_away = False
                    except StoreUnavailable as error:
                        if str(error) != said:
                            log.warning("retrying: %s", said := str(error))
                        await asyncio.sleep(_ASK_SECONDS)

    async def keys(self) -> list[str]:
        """From the server's index: a watcher's listing can miss live keys. Some may be deleted."""
        with self._translated():
            state = await self._state(f"{self._subject}>")
        return [subject.removeprefix(self._subject) for subject in state.subjects or {}]

    async def get(self, key: str) -> Entry | None:
        with self._translated():
            try:
                entry = await self._kv.get(key, validate_keys=False)
            except js.KeyNotFoundError:
                return None
        return Entry(entry.value or b"", entry.revision or ABSENT)

    async def write(self, key: str, value: bytes, revision: int) -> int:
        """Replaces `revision` of the key, and returns the new one."""
        if len(value) > MAX_BODY_BYTES:
            raise ValueError(f"a value is at most {MAX_BODY_BYTES} bytes")
        with self._translated():
            if revision == ABSENT:
                return await self._kv.create(key, value, validate_keys=False)
            return await self._kv.update(key, value, revision, validate_keys=False)

    async def remove(self, key: str, revision: int) -> None:
        """Removes the key unless it is newer than `revision`, and leaves no marker."""
        with self._translated():
            await self._js.purge_stream(self._stream, seq=revision + 1, subject=self._subject + key)

    def _may_be_away(self) -> None:
        self._is_away = True

    async def _state(self, subjects: str | None = None) -> StreamState:
        info = await self._js.stream_info(self._stream, subjects_filter=subjects)
        # Without a leader any copy answers, however far behind it is.
        if info.cluster and not info.cluster.leader:
            raise js.ServiceUnavailableError(code=503, description="its copies have no leader")
        return info.state

    async def _until_jetstream_answers(self) -> None:
        """A cluster drops what it is asked during an election, so no question waits for the last.

        It gives up after a while, so that the caller can say what is wrong.
        """
        answered = asyncio.Event()

        async def ask() -> None:
            with suppress(nats.errors.Error, TimeoutError):
                with suppress(js.NotFoundError):
                    await self._state()
                answered.set()

        questions: list[asyncio.Task[None]] = []
        try:
            while not answered.is_set() and len(questions) * _ASK_SECONDS < _SILENCE_SECONDS:
                if self.bus.nats.is_connected:
                    questions.append(asyncio.create_task(ask()))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ASK_SECONDS):
                        await answered.wait()
        finally:
            for question in questions:
                question.cancel()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (js.KeyWrongLastSequenceError, js.KeyNotFoundError) as error:
            raise WrongRevision(f"a key in {self._name} has changed") from error
        except (nats.errors.Error, TimeoutError) as error:
            failure = StoreUnavailable(f"the bucket {self._name} is unavailable: {error}")
            if not self._is_away:
                log.warning("%s", failure)
            self._is_away = True
            raise failure from error
        # nats-py swallows a cancellation that coincides with its reply.
        task = asyncio.current_task()
        if task is not None and task.cancelling():
            raise asyncio.CancelledError

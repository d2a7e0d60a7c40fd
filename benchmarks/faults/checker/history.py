"""etcd's revisions: one order across all kinds, which outlives restarts of the API server.

The file holds the lines of etcd's JSON gateway as they came, so recording decodes nothing.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import aiohttp
import msgspec

_PATIENCE_SECONDS = 120
_RETRY_SECONDS = 0.1
_ALL_KEYS = {"key": "AA==", "range_end": "AA=="}
_REVISION_FIELD = b'"mod_revision":"'
_HEADER_REVISION = re.compile(rb'"revision":"(\d+)"')


class BrokenHistory(Exception):
    """Events are missing or unreadable, so no verdict can be given."""


class Entry(msgspec.Struct, gc=False):
    key: bytes
    mod_revision: int
    value: msgspec.Raw = msgspec.Raw()
    """Quoted base64, left as it is because most values are never needed. Empty for a deletion."""

    def content(self) -> bytes | None:
        return _decode_base64(self.value) if self.value else None


class _Event(msgspec.Struct, gc=False):
    kv: Entry


class _Result(msgspec.Struct, gc=False):
    created: bool = False
    events: list[_Event] = []


class _Line(msgspec.Struct, gc=False):
    result: _Result | None = None
    """None in the line with which a stopping etcd ends the stream."""


_decode_base64 = msgspec.json.Decoder(bytes).decode
_decode_line = msgspec.json.Decoder(_Line, strict=False).decode


async def revision(etcd_url: str) -> int:
    """etcd's current revision. If etcd is down, this waits for it."""
    async with asyncio.timeout(_PATIENCE_SECONDS), aiohttp.ClientSession() as http:
        while True:
            with suppress(aiohttp.ClientError):
                async with http.post(f"{etcd_url}/v3/kv/range", json={"key": "AA=="}) as reply:
                    reply.raise_for_status()
                    return int((await reply.json())["header"]["revision"])
            await asyncio.sleep(_RETRY_SECONDS)


@asynccontextmanager
async def recording(etcd_url: str, path: Path) -> AsyncIterator[None]:
    """Records from revision 1 to the revision at its exit. A broken history cancels the body.

    Enter it within five minutes of the API server's start, before that compacts etcd.
    """
    with path.open("wb", buffering=1 << 20) as file:
        recorder = _Recorder(etcd_url, file)
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(recorder.follow())
            yield
            await recorder.reach(await revision(etcd_url))
            following.cancel()


class _Recorder:
    def __init__(self, etcd_url: str, file: BinaryIO) -> None:
        self._url = f"{etcd_url}/v3/watch"
        self._file = file
        self._last = 1

    async def follow(self) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http:
            while True:
                with suppress(aiohttp.ClientError):
                    await self._watch(http)
                await asyncio.sleep(_RETRY_SECONDS)

    async def reach(self, wanted: int) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while self._last < wanted:  # noqa: ASYNC110
                    await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            raise BrokenHistory(f"the recording ends at {self._last}, not {wanted}") from None

    async def _watch(self, http: aiohttp.ClientSession) -> None:
        # The last revision is asked for again, so that `entries` can tell if etcd rewrote it.
        # Without fragments, a watch that must catch up passes the gateway's limit of 4 MiB.
        request = {"create_request": {**_ALL_KEYS, "start_revision": self._last, "fragment": True}}
        async with http.post(self._url, json=request, read_bufsize=1 << 22) as reply:
            reply.raise_for_status()
            greeting = await reply.content.readline()
            self._refuse_rollback(greeting)
            self._keep(greeting)
            unfinished = bytearray()
            async for data in reply.content.iter_any():
                end = data.rfind(b"\n") + 1
                if end:
                    self._keep(unfinished + data[:end])
                    unfinished.clear()
                unfinished += data[end:]

    def _refuse_rollback(self, greeting: bytes) -> None:
        found = _HEADER_REVISION.search(greeting)
        if found and int(found[1]) < self._last:
            raise BrokenHistory(f"etcd went back from revision {self._last} to {int(found[1])}")

    def _keep(self, lines: bytes | bytearray) -> None:
        self._file.write(lines)
        # Nothing follows a cancellation, so only the end need be searched.
        if b'"canceled":true' in lines[-1000:]:
            raise BrokenHistory(f"etcd was compacted past revision {self._last}")
        if (field := lines.rfind(_REVISION_FIELD)) >= 0:
            start = field + len(_REVISION_FIELD)
            self._last = int(lines[start : lines.index(b'"', start)])


def entries(path: Path) -> Iterator[Entry]:
    """Each write once, in order. Revision 1 is the empty store."""
    last = 1
    of_last: list[Entry] = []
    to_repeat: list[Entry] = []
    with path.open("rb", buffering=1 << 20) as file:
        for line in file:
            result = _decode_line(line).result or _Result()
            if result.created:
                to_repeat = of_last[::-1]
            for event in result.events:
                entry = event.kv
                if to_repeat:
                    if entry != to_repeat.pop():
                        raise BrokenHistory(f"etcd gave revision {last} to two different writes")
                    continue
                if entry.mod_revision == last + 1:
                    last, of_last = last + 1, []
                elif entry.mod_revision != last:
                    raise BrokenHistory(f"revision {entry.mod_revision} follows {last}")
                of_last.append(entry)
                yield entry

"""`gpuweave request`."""

import asyncio
import re
import sys
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter, validators

from gpuweave.cli.connections import Context, Namespace, connect_bus
from gpuweave.shared.api.bus import SUBJECT_PREFIX, ErrorCode
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.subjects import ENDPOINTS
from gpuweave.shared.bus.client import DEFAULT_TIMEOUT
from gpuweave.shared.bus.errors import BusError

SUBJECTS = tuple(endpoint.name for endpoint in ENDPOINTS)


def request(
    subject: str,
    json: Annotated[str, Parameter(allow_leading_hyphen=True)] = "{}",
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    timeout: Annotated[
        float, Parameter(validator=validators.Number(gt=0, lte=60))
    ] = DEFAULT_TIMEOUT,
) -> int:
    """Send one request on the bus, and print the reply. Exits 1 on an error.

    Example: gpuweave request gpu.allocate '{"id": "job-1", "request": {"vram": "20Gi"}}'

    Parameters
    ----------
    subject
        Such as gpu.list. The prefix gpuweave.v1. may be left out.
    json
        The request, or - to read it from standard input.
    namespace
        Sets the request's `namespace`.
    timeout
        Seconds to wait for the reply.
    """
    body = sys.stdin.buffer.read() if json == "-" else json.encode(errors="replace")
    status = 0
    try:
        body = _in_namespace(body, namespace) if namespace else body
        name = subject.strip().removeprefix(SUBJECT_PREFIX)
        reply = asyncio.run(_send(name, body, timeout, context))
    except BusError as error:
        reply, status = error.encode(), 1
    print(msgspec.json.format(reply, indent=0).decode())
    return status


def _in_namespace(body: bytes, namespace: str) -> bytes:
    try:
        fields = decode_json(body, dict[str, Any])
    except msgspec.DecodeError as error:
        raise BusError(ErrorCode.INVALID, f"the request is not a JSON object: {error}") from error
    if fields.setdefault("namespace", namespace) != namespace:
        raise BusError(ErrorCode.INVALID, "-n and the request's `namespace` differ: give one")
    return msgspec.json.encode(fields)


async def _send(name: str, body: bytes, timeout: float, context: str | None) -> bytes:
    unknown = BusError(
        ErrorCode.INVALID, f"there is no subject {name!r}. Use one of: {', '.join(SUBJECTS)}"
    )
    if not re.fullmatch(r"[a-z0-9-]{1,40}(\.[a-z0-9-]{1,40}){1,4}", name):
        raise unknown
    async with await connect_bus(context) as bus:
        try:
            return await bus.call_raw(name, body, timeout)
        except BusError as error:
            if error.code is ErrorCode.UNAVAILABLE and name not in SUBJECTS:
                raise unknown from error
            raise

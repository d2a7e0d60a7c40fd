"""Takes reviews over HTTP, and leaves without failing one."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from aiohttp import web

from gpuweave.services.webhook.review import Reviewer, read_review

# The API server calls this path for the pods of enrolled namespaces.
_ENROLLED_PATH = "/mutate/enrolled"
# A review holds the pod twice at most, and the API server takes no body over 3 MiB.
_LARGEST_REVIEW = 8 << 20
_LONGEST_REVIEW_SECONDS = 10
_HANDSHAKE_SECONDS = 1
_HANG_UP_SECONDS = 3
_ASK_ANOTHER = (
    b"HTTP/1.1 503 Service Unavailable\r\n"
    b"Retry-After: 0\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
)


class ReviewServer:
    """aiohttp's low-level server: a router would slow every review."""

    def __init__(self, reviewer: Reviewer) -> None:
        calls = partial(
            web.BaseRequest, loop=asyncio.get_running_loop(), client_max_size=_LARGEST_REVIEW
        )
        self._server = web.Server(self._mutate, request_factory=calls, access_log=None)
        self.runner = web.ServerRunner(self._server, shutdown_timeout=_LONGEST_REVIEW_SECONDS)
        self._reviewer = reviewer
        self._in_review: set[web.RequestHandler] = set()
        self._is_leaving = False
        self._has_left = False

    async def leave(self) -> None:
        """The API server fails a pod whose review meets a closing connection, so it must be the
        one to hang up. A 503 that nobody asked for makes it do so, and if a review crosses that
        on the wire, it takes it for the reply and repeats the review on another connection."""
        for site in self.runner.sites:
            await site.stop()
        self._is_leaving = True
        await asyncio.sleep(_HANDSHAKE_SECONDS)
        self._has_left = True
        for idle in set(self._server.connections) - self._in_review:
            if (link := idle.transport) and not link.is_closing():
                link.write(_ASK_ANOTHER)
        await _until(lambda: not self._in_review, _LONGEST_REVIEW_SECONDS)
        await _until(lambda: not self._server.connections, _HANG_UP_SECONDS)

    async def _mutate(self, call: web.BaseRequest) -> web.Response:
        if self._has_left:
            # It will be repeated, so it must take no slot or port.
            response = web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)
            response.headers["Retry-After"] = "0"
        else:
            self._in_review.add(call.protocol)
            try:
                response = await self._review(call)
            finally:
                self._in_review.remove(call.protocol)
        if self._is_leaving:
            response.force_close()
        return response

    async def _review(self, call: web.BaseRequest) -> web.Response:
        try:
            request = read_review(await call.read())
        except (ValueError, ConnectionError) as error:
            text = f"expected an AdmissionReview: {error}\n"
            return web.Response(status=HTTPStatus.BAD_REQUEST, text=text)
        enrolled = call.path == _ENROLLED_PATH
        reply = await self._reviewer.review(request, enrolled, call.headers.get("traceparent"))
        return web.Response(body=reply, content_type="application/json")


async def _until(is_so: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not is_so() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)

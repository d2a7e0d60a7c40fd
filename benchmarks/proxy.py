"""Stands between a service and the API server, to delay, cut and lose its calls."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

Forward = Callable[[], Awaitable[web.Response]]
Handle = Callable[[web.BaseRequest, Forward], Awaitable[web.Response]]
Rule = tuple[Callable[[web.BaseRequest], bool], Handle]

_EXPIRED = b'{"type":"ERROR","object":{"kind":"Status","reason":"Expired","code":410}}\n'


def is_binding(request: web.BaseRequest) -> bool:
    return request.path.endswith("/binding")


def hang_up(request: web.BaseRequest) -> web.Response:
    if request.transport is not None:
        request.transport.abort()
    return web.Response()


class Proxy:
    def __init__(self, session: aiohttp.ClientSession, upstream: str, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        self.rules: list[Rule] = []
        """The first match wins."""
        self.watches_flow = asyncio.Event()
        """While it is clear, watches stay open and bring nothing."""
        self.watches_flow.set()
        self._session = session
        self._upstream = upstream
        self._watches: dict[asyncio.Timeout, web.BaseRequest] = {}

    def on_binding(self, handle: Handle, times: int = 1) -> None:
        """Gives the next `times` Bindings to `handle`."""
        left = iter(range(times))
        self.rules.append((lambda request: is_binding(request) and next(left, -1) >= 0, handle))

    def hold_binding(self) -> tuple[asyncio.Event, asyncio.Event]:
        """Holds the next Binding. Returns an event for its arrival, and one that lets it go."""
        arrived, let_go = asyncio.Event(), asyncio.Event()

        async def hold(_: web.BaseRequest, forward: Forward) -> web.Response:
            arrived.set()
            await let_go.wait()
            return await forward()

        self.on_binding(hold)
        return arrived, let_go

    @property
    def watched(self) -> set[str]:
        return {request.path for request in self._watches.values()}

    def cut_watches(self, path: str | None = None) -> None:
        for request in self._watches.values():
            if path in (None, request.path):
                hang_up(request)

    def expire_watches(self) -> None:
        for deadline in self._watches:
            if not deadline.expired():
                deadline.reschedule(0)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._relay(request, await request.read())
        except (aiohttp.ClientError, ConnectionError):
            return hang_up(request)

    async def _relay(self, request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        def upstream() -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
            kept = ("Authorization", "Content-Type", "Accept-Encoding")
            headers = {name: request.headers[name] for name in kept}
            url = self._upstream + request.path_qs
            return self._session.request(request.method, url, data=body or None, headers=headers)

        async def forward() -> web.Response:
            async with upstream() as reply:
                return web.Response(status=reply.status, body=await reply.read())

        for matches, handle in self.rules:
            if matches(request):
                return await handle(request, forward)
        if "watch" not in request.query:
            return await forward()
        async with upstream() as reply:
            response = web.StreamResponse(status=reply.status)
            await response.prepare(request)
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as deadline:
                    self._watches[deadline] = request
                    try:
                        await self._pass_events(reply, response)
                    finally:
                        del self._watches[deadline]
                return response
            await response.write(_EXPIRED)
            return response

    async def _pass_events(self, reply: aiohttp.ClientResponse, to: web.StreamResponse) -> None:
        """Whole lines only, so that the watch can be ended after any write."""
        rest = b""
        async for chunk in reply.content.iter_any():
            lines, newline, rest = (rest + chunk).rpartition(b"\n")
            await self.watches_flow.wait()
            await to.write(lines + newline)


@asynccontextmanager
async def proxy_for(kubeconfig: Path, directory: Path) -> AsyncIterator[Proxy]:
    config = yaml.safe_load(kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    trust = ssl.create_default_context(cafile=cluster.pop("certificate-authority"))
    connector = aiohttp.TCPConnector(ssl=trust, limit=0)
    async with aiohttp.ClientSession(connector=connector) as session:
        proxy = Proxy(session, cluster["server"], directory / "proxied-kubeconfig")
        runner = web.ServerRunner(web.Server(proxy.handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        cluster["server"] = f"http://127.0.0.1:{runner.addresses[0][1]}"
        proxy.kubeconfig.write_text(yaml.safe_dump(config))
        try:
            yield proxy
        finally:
            await runner.cleanup()

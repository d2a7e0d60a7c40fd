"""Stands between a service and the API server, to delay, cut and lose its calls."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
import yaml
from aiohttp import web


class Proxy:
    def __init__(self, session, upstream):
        self.kubeconfig = None
        self.rules = []
        """Pairs of (matches(request), async handle(request, forward)). The first match wins."""
        self._session = session
        self._upstream = upstream
        self._watches = {}

    def on_binding(self, handle, times=1):
        """Gives the next `times` Bindings to `handle`."""
        left = iter(range(times))
        self.rules.append((lambda r: r.path.endswith("/binding") and next(left, -1) >= 0, handle))

    def hold_binding(self):
        """Holds the next Binding. Returns an event for its arrival, and one that lets it go."""
        arrived, let_go = asyncio.Event(), asyncio.Event()

        async def hold(request, forward):
            arrived.set()
            await let_go.wait()
            return await forward()

        self.on_binding(hold)
        return arrived, let_go

    @property
    def watched(self):
        return set(self._watches.values())

    def cut_watches(self, path):
        for task, watched in self._watches.items():
            if watched == path:
                task.cancel()

    async def handle(self, request):
        body = await request.read()

        def upstream():
            headers = {k: request.headers[k] for k in ("Authorization", "Content-Type")}
            url = self._upstream + request.path_qs
            return self._session.request(request.method, url, data=body or None, headers=headers)

        async def forward():
            async with upstream() as reply:
                return web.Response(status=reply.status, body=await reply.read())

        for matches, handle in self.rules:
            if matches(request):
                return await handle(request, forward)
        if "watch" not in request.query:
            return await forward()
        task = asyncio.current_task()
        self._watches[task] = request.path
        try:
            async with upstream() as reply:
                response = web.StreamResponse(status=reply.status)
                await response.prepare(request)
                with suppress(ConnectionError):
                    async for chunk in reply.content.iter_any():
                        await response.write(chunk)
                return response
        finally:
            del self._watches[task]


@asynccontextmanager
async def proxy_for(kubeconfig, directory):
    config = yaml.safe_load(kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    trust = ssl.create_default_context(cafile=cluster.pop("certificate-authority"))
    connector = aiohttp.TCPConnector(ssl=trust, limit=0)
    async with aiohttp.ClientSession(connector=connector) as session:
        proxy = Proxy(session, cluster["server"])
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", proxy.handle)
        runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        cluster["server"] = f"http://127.0.0.1:{runner.addresses[0][1]}"
        proxy.kubeconfig = directory / "proxied-kubeconfig"
        proxy.kubeconfig.write_text(yaml.safe_dump(config))
        try:
            yield proxy
        finally:
            await runner.cleanup()

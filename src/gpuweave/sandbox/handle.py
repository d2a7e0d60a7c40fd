"""A running sandbox. The handle keeps no connection, so any loop or process can use it."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path

import aiohttp

from gpuweave.sandbox.folder import Folder, Process
from gpuweave.sandbox.keeper import Request, ask_keeper
from gpuweave.sandbox.programs import try_lock
from gpuweave.sandbox.waiting import NotYet, wait_until
from gpuweave.shared.api.subjects import inbox_prefix
from gpuweave.shared.bus.access import BusAccess, read_login
from gpuweave.shared.errors import GpuweaveError

_LOG_TAIL_LINES = 15


class Sandbox:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self._folder = Folder(self.directory)
        manifest = self._folder.read_manifest()
        self._processes = manifest.processes
        self.environ = manifest.environ
        """The variables of the `env` file."""
        self.kubeconfig = self._folder.kubeconfig
        self.nats_url = manifest.environ["NATS_URL"]
        """With several servers, their URLs joined by commas."""
        self.nats_servers = manifest.nats_servers
        self.bus_access = BusAccess(
            self.nats_url, partial(read_login, self._folder.bus_login("operator"))
        )
        self.webhook_port = manifest.webhook_port

    def pid(self, name: str) -> int:
        self._process(name)
        try:
            return int(self._folder.pid_file(name).read_text())
        except FileNotFoundError:
            raise GpuweaveError(f"{name} is not running") from None

    def log(self, name: str) -> Path:
        self._process(name)
        return self._folder.log(name)

    def health_url(self, name: str) -> str:
        """Where a service answers /healthz, /readyz and /metrics: add the path."""
        return self._process(name).health_url

    def service_kubeconfig(self, service: str) -> Path:
        return self._folder.kubeconfig_of(service)

    def service_bus_access(self, service: str) -> BusAccess:
        login = partial(read_login, self._folder.bus_login(service))
        return BusAccess(self.nats_url, login, inbox_prefix(service))

    async def is_running(self, name: str) -> bool:
        return await self._ask(Request("status", name))

    async def stop(self, name: str, kill: bool = False) -> bool:
        """Returns when the process is gone; False if it was not running."""
        return await self._ask(Request("kill" if kill else "stop", name))

    async def start(self, name: str, environ: Mapping[str, str] | None = None) -> bool:
        """Returns when the process is ready; False if it was running already.

        `environ` adds to its environment, for this start only.
        """
        process = self._process(name)
        request = Request("start", name, dict(environ or {}))
        started = not await self._ask(request)

        async def runs() -> None:
            nonlocal started
            if not started:
                # What seemed to run may have been dying of a signal sent just before.
                started = not await self._ask(request)
            elif not await self.is_running(name):
                raise GpuweaveError(f"{name} exited while starting")

        await self._wait_for_page(name, process.ready_path, runs)
        return started

    async def wait_for_store(self) -> None:
        """Returns once every NATS server has caught up. All of them must be running."""
        for name in self.nats_servers:
            await self._wait_for_page(name, "/healthz")

    async def _wait_for_page(
        self, name: str, path: str, check: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        trust = ssl.create_default_context(cafile=self._folder.authority)

        async def ready() -> None:
            if check:
                await check()
            try:
                async with http.get(self.health_url(name) + path, ssl=trust) as response:
                    if response.status != HTTPStatus.OK:
                        raise NotYet(f"{path} answers {response.status}")
            except (aiohttp.ClientError, TimeoutError) as error:
                raise NotYet(str(error) or "no answer") from error

        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as http:
                await wait_until(f"{name} is not ready", ready)
        except GpuweaveError as error:
            raise self.with_log(name, error) from error

    def with_log(self, name: str, error: GpuweaveError) -> GpuweaveError:
        path = self.log(name)
        lines = path.read_text(errors="replace").splitlines() if path.exists() else []
        tail = "".join(f"\n  {line[:500]}" for line in lines[-_LOG_TAIL_LINES:])
        return GpuweaveError(f"{error}. The end of {path}:{tail}") if tail else error

    async def detach(self) -> None:
        """Lets the sandbox outlive the process that started it."""
        await ask_keeper(self._folder, Request("detach"))

    async def down(self) -> bool:
        """Returns when every process is gone; False if the sandbox had ended already."""
        try:
            await ask_keeper(self._folder, Request("down"))
        except GpuweaveError:
            return False
        await self.ended()
        return True

    async def ended(self) -> None:
        with self._folder.marker.open() as lock:
            while not try_lock(lock.fileno()):  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    def _process(self, name: str) -> Process:
        if name not in self._processes:
            known = ", ".join(self._processes)
            raise GpuweaveError(f"this sandbox has no process {name!r}. It has: {known}")
        return self._processes[name]

    async def _ask(self, request: Request) -> bool:
        self._process(request.name)
        reply = await ask_keeper(self._folder, request)
        if reply.error:
            raise GpuweaveError(f"cannot {request.action} {request.name}: {reply.error}")
        return reply.was_running

"""The one way that a service starts, reports its health and stops."""

import asyncio
import contextvars
import ctypes
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic

import uvloop
from aiohttp import web
from opentelemetry.trace import Tracer
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector
from prometheus_client.exposition import CONTENT_TYPE_LATEST, generate_latest

from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.settings import S, Settings, read_settings
from gpuweave.shared.tasks import end_tasks
from gpuweave.shared.telemetry import configure_logs, tracing

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 15
_TRIM_SECONDS = 5


class Runtime:
    """What the runner gives a service."""

    def __init__(self, kube: Kube, tracer: Tracer, tasks: asyncio.TaskGroup) -> None:
        self.kube = kube
        self.tracer = tracer
        self.metrics = CollectorRegistry()
        self.is_ready = False
        self._tasks = tasks
        self._loops: list[asyncio.Task[None]] = []
        self._stop = asyncio.Event()
        self._winds_down = False
        ProcessCollector(registry=self.metrics)
        Gauge(
            "gpuweave_python_blocks", "Python's allocated blocks.", registry=self.metrics
        ).set_function(sys.getallocatedblocks)

    def spawn(self, name: str, loop: Coroutine[Any, Any, object]) -> None:
        """Runs `loop` until the service's main returns. If it ends first, the process fails."""

        async def forever() -> None:
            await loop
            raise RuntimeError(f"the {name} loop ended")

        # A fresh context, or the loop would belong for ever to the span that started it.
        task = self._tasks.create_task(forever(), name=name, context=contextvars.Context())
        task.add_done_callback(lambda _: loop.close())
        self._loops.append(task)

    @asynccontextmanager
    async def loops(self) -> AsyncIterator[None]:
        """Ends the spawned loops on leaving, so that what they use can then be closed."""
        try:
            yield
        finally:
            await end_tasks(self._loops)

    def ready(self) -> None:
        """Turns /readyz green. Call it once the caches are loaded."""
        # What is loaded by now is long-lived, and a full collection of it would stall the loop.
        gc.freeze()
        self.is_ready = True
        log.info("ready")

    async def stopping(self) -> None:
        """Waits for SIGTERM or SIGINT. A main that waits here is given time to wind down;
        one that is anywhere else is cancelled."""
        self._winds_down = True
        await self._stop.wait()

    async def supervise(self, main: Coroutine[Any, Any, None]) -> None:
        loop = asyncio.get_running_loop()

        def on_signal() -> None:
            if not self._stop.is_set():
                log.info("stopping")
                self.is_ready = False
                self._stop.set()
                patience.reschedule(loop.time() + (_SHUTDOWN_SECONDS if self._winds_down else 0))

        try:
            async with self.loops(), asyncio.timeout(None) as patience:
                for number in (signal.SIGTERM, signal.SIGINT):
                    loop.add_signal_handler(number, on_signal)
                await main
        except TimeoutError:
            if not patience.expired():
                raise
        finally:
            self._stop.set()


@dataclass(frozen=True)
class Service(Generic[S]):
    name: str
    settings: type[S]
    main: Callable[[Runtime, S], Coroutine[Any, Any, None]]


def run_service(service: Service[S], environ: Mapping[str, str]) -> int:
    """Runs until a signal or a failure, and returns the exit status."""
    settings = read_settings(service.settings, environ)
    configure_logs(service.name, settings.log_level)
    status = 0
    with tracing(service.name, environ) as tracer:
        try:
            uvloop.run(_run(service, settings, tracer))
        except* GpuweaveError as errors:
            log.error("exiting: %s", _first_leaf(errors))
            status = 1
        except* Exception:
            log.exception("exiting on a fault")
            status = 1
    return status


def _first_leaf(error: BaseException) -> BaseException:
    return _first_leaf(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _run(service: Service[S], settings: S, tracer: Tracer) -> None:
    async with (
        # Within a cluster, compressing a list takes longer than sending it whole.
        await Kube.connect(
            strict_certificates=settings.strict_certificates, compress=False
        ) as kube,
        asyncio.TaskGroup() as tasks,
    ):
        runtime = Runtime(kube, tracer, tasks)
        async with _health_server(runtime, settings):
            trimming = tasks.create_task(_return_free_memory())
            await runtime.supervise(service.main(runtime, settings))
            trimming.cancel()


async def _return_free_memory() -> None:
    """glibc keeps what closed connections and large lists have freed, unless it is asked.

    A fixed mmap threshold would free it too, but makes every TLS read slower.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim is not None:
        await asyncio.sleep(_TRIM_SECONDS)
        trim(0)


@asynccontextmanager
async def _health_server(runtime: Runtime, settings: Settings) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if runtime.is_ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="starting or stopping\n")

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(runtime.metrics)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes(web.get(f"/{page.__name__}", page) for page in (healthz, readyz, metrics))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.health_port).start()
        except OSError as error:
            raise GpuweaveError(
                f"cannot listen on {settings.host}:{settings.health_port}: {error.strerror}. "
                "Set GPUWEAVE_HEALTH_PORT to a free port"
            ) from error
        yield
    finally:
        await runner.cleanup()

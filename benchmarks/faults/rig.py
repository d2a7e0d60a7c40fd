"""A sandbox with two of each service, each behind a proxy, in which what exits starts again."""

import asyncio
import os
import signal
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from benchmarks.churn.tenants import machine
from benchmarks.proxy import Proxy, proxy_for
from benchmarks.stage import leader_among
from gpuweave.sandbox.cluster import running_sandbox
from gpuweave.sandbox.handle import Sandbox
from gpuweave.sandbox.machines import add_machines
from gpuweave.sandbox.nats_servers import keeper_of
from gpuweave.sandbox.probes import wait_for_admission, wait_for_service
from gpuweave.sandbox.processes import SERVERS, SERVICES, replica_names
from gpuweave.sandbox.waiting import together
from gpuweave.shared.bus.liveness import HARMLESS_SUBJECTS
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube

REPLICAS = 2
# So that the checker can read etcd with no Kubernetes library.
_FLAGS = {"kube-apiserver": ["--storage-media-type=application/json"]}


class Rig:
    def __init__(self, box: Sandbox, proxies: dict[str, Proxy]) -> None:
        self.box = box
        self.proxies = proxies
        keepers = map(keeper_of, box.nats_servers)
        self.ours = [*keepers, *proxies, "node-agent"]
        self.processes = [*SERVERS, *box.nats_servers, *self.ours]
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """A process's lock keeps other faults, and restarts, away from it."""
        self.store_losses: list[tuple[float, float]] = []
        self.effects: Counter[str] = Counter()
        """What the faults really hit."""
        self.store_copies: list[Path] = []

    async def start(self, *names: str) -> None:
        await together(*map(self._start, names))

    async def _start(self, name: str) -> None:
        proxy = self.proxies.get(name)
        await self.box.start(name, {"KUBECONFIG": str(proxy.kubeconfig)} if proxy else None)

    async def keep_running(self, name: str) -> None:
        """As a kubelet would."""
        while True:
            await asyncio.sleep(0.25)
            if not (self.locks[name].locked() or self.pid(name)):
                with suppress(GpuweaveError):
                    await self._start(name)

    def pid(self, name: str) -> int | None:
        with suppress(GpuweaveError):
            return self.box.pid(name)
        return None

    @asynccontextmanager
    async def holding(self, *names: str) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for name in sorted(names):
                await stack.enter_async_context(self.locks[name])
            yield

    @asynccontextmanager
    async def frozen(self, *names: str) -> AsyncIterator[None]:
        self._signal(names, signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(names, signal.SIGCONT)

    def _signal(self, names: tuple[str, ...], number: signal.Signals) -> None:
        for pid in filter(None, map(self.pid, names)):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    async def leader_of(self, service: str) -> str:
        """Waits for one."""
        while not (name := await leader_among(self.box, replica_names(service, REPLICAS))):  # noqa: ASYNC110
            await asyncio.sleep(0.25)
        return name

    @asynccontextmanager
    async def holding_leader(self, service: str) -> AsyncIterator[str]:
        while True:
            name = await self.leader_of(service)
            async with self.holding(name):
                if await leader_among(self.box, [name]):
                    yield name
                    return

    async def until_whole(self) -> None:
        await self.start(*SERVERS)
        await self.start(*self.processes)
        for service in HARMLESS_SUBJECTS:
            await wait_for_service(self.box.bus_access, service)
        async with await Kube.connect(self.box.kubeconfig) as kube:
            await wait_for_admission(kube)


@asynccontextmanager
async def rigged(directory: Path, environ: Mapping[str, str]) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        # The proxies outlast the services, which speak to the API server as they stop.
        proxying = await stack.enter_async_context(AsyncExitStack())
        box = await stack.enter_async_context(
            running_sandbox(
                directory / "sandbox",
                bare=True,
                replicas=REPLICAS,
                nats_servers=3,
                services=(),
                environ=environ,
                flags=_FLAGS,
            )
        )
        proxies = {}
        for service in set(SERVICES) - {"node-agent"}:
            for name in replica_names(service, REPLICAS):
                own = directory / "proxies" / name
                own.mkdir(parents=True, exist_ok=True)
                proxy = proxy_for(box.service_kubeconfig(service), own)
                proxies[name] = await proxying.enter_async_context(proxy)
        async with await Kube.connect(box.kubeconfig) as kube:
            await add_machines(kube, [machine("with-agent")], with_agent=True)
        rig = Rig(box, dict(sorted(proxies.items())))
        await rig.until_whole()
        yield rig

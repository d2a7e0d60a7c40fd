"""Brings a sandbox up, as much at once as its parts allow, and ends it."""

import asyncio
import shlex
import subprocess
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path

import msgspec

from gpuweave.sandbox.bus import start_bus
from gpuweave.sandbox.credentials import write_credentials, write_kubeconfig
from gpuweave.sandbox.folder import Folder, Manifest
from gpuweave.sandbox.handle import Sandbox
from gpuweave.sandbox.install import Integrators, install, render_chart, service_account_token
from gpuweave.sandbox.keeper import launch_keeper
from gpuweave.sandbox.machines import add_machines
from gpuweave.sandbox.ports import PortClaims
from gpuweave.sandbox.probes import (
    wait_for_admission,
    wait_for_agents,
    wait_for_policies,
    wait_for_service,
)
from gpuweave.sandbox.processes import (
    LEFT_OUT_WHEN_BARE,
    SERVERS,
    SERVICES,
    Flags,
    plan_processes,
    replica_names,
)
from gpuweave.sandbox.programs import Programs, Progress, fetch_programs
from gpuweave.sandbox.waiting import together
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.private_files import write_private

__all__ = ["ALL", "Sandbox", "running_sandbox"]

ALL = SERVICES
MAX_REPLICAS = 9
NATS_SERVERS = (1, 3, 5)


@asynccontextmanager
async def running_sandbox(
    directory: Path,
    *,
    machines: Sequence[Machine] = (),
    with_agents: bool = False,
    bare: bool = False,
    replicas: int = 1,
    nats_servers: int = 1,
    services: Collection[str] = ALL,
    environ: Mapping[str, str] | None = None,
    integrators: Integrators | None = None,
    progress: Progress | None = None,
    detach: bool = False,
    flags: Flags | None = None,
) -> AsyncIterator[Sandbox]:
    """Yields once all works, and ends the sandbox afterwards unless `detach` is set.

    `environ` adds to the environment of the services. What `bare` and `services` leave out can
    still be started by name.
    """
    if not 1 <= replicas <= MAX_REPLICAS:
        raise GpuweaveError(f"replicas must be from 1 to {MAX_REPLICAS}, not {replicas}")
    if nats_servers not in NATS_SERVERS:
        raise GpuweaveError(f"there can be 1, 3 or 5 NATS servers, not {nats_servers}")
    if unknown := set(services) - set(ALL):
        raise GpuweaveError(f"no service is called {min(unknown)!r}. There are: {', '.join(ALL)}")
    report = progress or (lambda _: None)
    folder = Folder(directory.resolve())
    with folder.take_over() as lock, closing(PortClaims()) as ports:
        programs = await fetch_programs(report)
        manifest = plan_processes(
            folder,
            programs,
            ports.take,
            bare=bare,
            replicas=replicas,
            nats_servers=nats_servers,
            flags=flags or {},
        )
        _write_files(folder, manifest)
        held = [lock, *(claim.fileno() for claim in ports.sockets)]
        keeper = launch_keeper(folder, held, environ or {})
    detached = False
    try:
        sandbox = Sandbox(folder.root)
        await _start_control_plane(sandbox, programs, integrators or {}, report)
        async with await Kube.connect(sandbox.kubeconfig) as kube:
            others = [] if bare else list(LEFT_OUT_WHEN_BARE)
            if "node-expander" in services:
                others.append("karpenter")
            if machines:
                report(f"Adding {len(machines):,} simulated nodes")
                await add_machines(kube, machines, with_agent=with_agents)
            report(f"Starting {', '.join((*sandbox.nats_servers, *services, *others))}")
            await together(
                start_bus(sandbox, kube),
                wait_for_policies(kube),
                *(_start_service(sandbox, kube, service, replicas) for service in services),
                *(sandbox.start(name) for name in others),
            )
        if detach:
            await sandbox.detach()
            detached = True
        yield sandbox
    finally:
        await _release(keeper, wait=not detached)


def _write_files(folder: Folder, manifest: Manifest) -> None:
    write_private(folder.manifest, msgspec.json.encode(manifest).decode())
    write_credentials(folder, manifest.processes["kube-apiserver"].health_url)
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in manifest.environ.items())
    write_private(folder.env, "".join(exports))


async def _start_control_plane(
    sandbox: Sandbox, programs: Programs, integrators: Integrators, report: Progress
) -> None:
    folder = Folder(sandbox.directory)
    report(f"Starting {', '.join(SERVERS)}")
    chart = []

    async def render() -> None:
        chart.extend(await render_chart(programs, sandbox.webhook_port, integrators))

    await together(*(sandbox.start(name) for name in SERVERS), render())
    report("Installing the chart")
    server = sandbox.health_url("kube-apiserver")
    async with await Kube.connect(sandbox.kubeconfig) as kube:
        await install(kube, chart)
        for service in (*ALL, "bus-keeper"):
            token = await service_account_token(kube, f"gpuweave-{service}")
            write_kubeconfig(folder.kubeconfig_of(service), server, folder.authority, token)


async def _start_service(sandbox: Sandbox, kube: Kube, service: str, replicas: int) -> None:
    await together(*(sandbox.start(name) for name in replica_names(service, replicas)))
    try:
        if service == "webhook":
            await wait_for_admission(kube)
        elif service == "node-agent":
            await wait_for_agents(kube)
        else:
            await wait_for_service(sandbox.bus_access, service)
    except GpuweaveError as error:
        raise sandbox.with_log(service, error) from error


async def _release(keeper: subprocess.Popen[bytes], *, wait: bool) -> None:
    assert keeper.stdin is not None
    keeper.stdin.close()
    if wait:
        # A forked copy of this process may hold the pipe open.
        keeper.terminate()
        await asyncio.to_thread(keeper.wait)

"""`gpuweave sandbox`."""

import asyncio
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from gpuweave.cli.output import say
from gpuweave.cli.signals import until_signal
from gpuweave.sandbox.handle import Sandbox

sandbox = App(
    name="sandbox",
    help="Run a real control plane with simulated GPU nodes on this machine.",
    default_parameter=Parameter(negative=()),
)

_DEFAULT_DIRECTORY = Path("~/.local/state/gpuweave/sandbox")
Directory = Annotated[Path, Parameter(name="--dir", help="The sandbox's folder.")]


@sandbox.command
def up(
    *,
    fleet: str | None = None,
    bare: bool = False,
    replicas: int = 1,
    nats_servers: int = 1,
    integrator: tuple[str, ...] = (),
    detach: bool = False,
    directory: Directory = _DEFAULT_DIRECTORY,
) -> int:
    """Start a sandbox, and run it until Ctrl-C or `down`.

    Parameters
    ----------
    fleet
        A CSV of nodes (sn,cpu_milli,memory_mib,gpu,model), or `none`. Default: three small nodes.
    bare
        Leave out the simulated kubelet, the controller manager and kube-scheduler.
    replicas
        How many processes of each service to run.
    nats_servers
        How many NATS servers to run: 1, or a cluster of 3 or 5.
    integrator
        NAME=NAMESPACE,... gives a client of the bus an account of its own. It can be repeated.
    detach
        Return when all is ready, and leave the sandbox running.
    """
    # Loaded here, so that the other commands start quickly.
    from gpuweave.sandbox.bus import read_integrator_flag
    from gpuweave.sandbox.cluster import running_sandbox
    from gpuweave.sandbox.machines import default_fleet
    from gpuweave.shared.traces import read_nodes

    integrators = dict(map(read_integrator_flag, integrator))
    if fleet is None:
        machines = default_fleet()
    else:
        machines = [] if fleet == "none" else read_nodes(Path(fleet).expanduser())
    is_up = False

    async def run() -> None:
        nonlocal is_up
        async with running_sandbox(
            directory.expanduser(),
            machines=machines,
            with_agents=fleet is None,
            bare=bare,
            replicas=replicas,
            nats_servers=nats_servers,
            integrators=integrators,
            progress=say,
            detach=detach,
        ) as box:
            is_up = True
            folder = shlex.quote(str(box.directory))
            ending = f"gpuweave sandbox down --dir {folder}" if detach else "Ctrl-C"
            print(
                f"The sandbox is ready.\n  Use it:  . {folder}/env\n  End it:  {ending}", flush=True
            )
            if not detach:
                await box.ended()

    number = asyncio.run(until_signal(run()))
    if not (detach and is_up):
        say("The sandbox has ended")
    return 0 if is_up else 128 + number


@sandbox.command
def down(*, directory: Directory = _DEFAULT_DIRECTORY) -> None:
    """End a sandbox. Its logs stay until the next `up`."""
    ended = asyncio.run(Sandbox(directory.expanduser()).down())
    say("The sandbox has ended" if ended else "The sandbox had already ended")


@sandbox.command
def stop(name: str, /, *, kill: bool = False, directory: Directory = _DEFAULT_DIRECTORY) -> None:
    """Stop one process, and return when it is gone.

    Parameters
    ----------
    name
        A service, a replica such as webhook-2, nats, etcd or kube-apiserver.
    kill
        Send SIGKILL instead of SIGTERM.
    """
    stopped = asyncio.run(Sandbox(directory.expanduser()).stop(name, kill))
    say(f"{name} has stopped" if stopped else f"{name} was not running")


@sandbox.command
def start(name: str, /, *, directory: Directory = _DEFAULT_DIRECTORY) -> None:
    """Start one process, and return when it is ready.

    Parameters
    ----------
    name
        A service, a replica such as webhook-2, nats, etcd or kube-apiserver.
    """
    box = Sandbox(directory.expanduser())
    say(f"Starting {name}; its log is {box.log(name)}")
    started = asyncio.run(box.start(name))
    say(f"{name} is ready" if started else f"{name} was already running")

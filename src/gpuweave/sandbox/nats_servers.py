"""The NATS servers' processes, set up as the chart does: each has a bus-keeper beside it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from gpuweave.sandbox.folder import Folder, Process
from gpuweave.sandbox.ports import HOST
from gpuweave.services.bus_keeper.accounts import Config
from gpuweave.services.bus_keeper.server_files import CONFIG_NAME, config_text
from gpuweave.shared.private_files import write_private

# A member of a cluster is healthy only with a majority, so it is ready once it takes clients.
# 2.9.10 knows only the second name.
_TAKES_CLIENTS = "/healthz?js-enabled-only=true&js-enabled=true"


class Ports(NamedTuple):
    clients: int
    monitor: int
    routes: int


def keeper_of(server: str) -> str:
    return server.replace("nats", "bus-keeper")


def take_ports(take_port: Callable[[], int]) -> Ports:
    return Ports(take_port(), take_port(), take_port())


def bus_url(servers: Mapping[str, Ports], login: str = "") -> str:
    return ",".join(f"tls://{login}{HOST}:{ports.clients}" for ports in servers.values())


def plan_server(folder: Folder, program: Path, name: str, servers: Mapping[str, Ports]) -> Process:
    ports, access = servers[name], folder.bus_files(name)
    access.mkdir()
    # In a file, since a reload switches off a JetStream that only a flag asked for.
    config: Config = {
        "listen": f"{HOST}:{ports.clients}",
        "http": f"{HOST}:{ports.monitor}",
        "pid_file": str(access / "nats.pid"),
        "jetstream": {"store_dir": str(folder.nats_store(name))},
    }
    if len(servers) > 1:
        config["server_name"] = name
        config["cluster"] = {
            "name": "gpuweave",
            "listen": f"{HOST}:{ports.routes}",
            "no_advertise": True,
            "routes": [f"tls://{HOST}:{peer.routes}" for peer in servers.values()],
            "tls": {
                "cert_file": str(access / "tls.crt"),
                "key_file": str(access / "tls.key"),
                "ca_file": str(access / "ca.crt"),
            },
        }
    path = access / "nats.conf"
    write_private(path, f"{config_text(config)}include {CONFIG_NAME}\n")
    command, monitor = [str(program), f"--config={path}"], f"http://{HOST}:{ports.monitor}"
    if len(servers) == 1:
        return Process(command, monitor, "/healthz")
    # On several threads of a busy machine, 2.10.27 can start unable to send Raft messages.
    return Process(command, monitor, _TAKES_CLIENTS, {"GOMAXPROCS": "1"})

"""A sandbox's folder: what lies where, and how a new sandbox takes it over."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gpuweave.sandbox.programs import try_lock
from gpuweave.shared.errors import GpuweaveError

KEEPER = "sandbox"


class Process(msgspec.Struct, frozen=True):
    command: list[str]
    health_url: str
    """Without a path."""
    ready_path: str = "/readyz"
    environ: dict[str, str] = {}
    is_ours: bool = False
    """Ours inherit the environment of `up`, and get time to wind down when the sandbox ends."""


class Manifest(msgspec.Struct, frozen=True):
    processes: dict[str, Process]
    environ: dict[str, str]
    webhook_port: int
    nats_servers: tuple[str, ...] = ("nats",)


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def kubeconfig(self) -> Path:
        return self.root / "kubeconfig"

    @property
    def env(self) -> Path:
        return self.root / "env"

    @property
    def nats(self) -> Path:
        return self.root / "nats"

    def nats_store(self, server: str) -> Path:
        return self.nats if server == "nats" else self.state / server

    @property
    def state(self) -> Path:
        """etcd's data, credentials and configuration."""
        return self.root / "state"

    @property
    def manifest(self) -> Path:
        return self.state / "manifest.json"

    @property
    def authority(self) -> Path:
        return self.state / "ca.crt"

    @property
    def marker(self) -> Path:
        """Says that the folder is a sandbox's, and is locked while that runs."""
        return self.root / ".gpuweave-sandbox"

    def kubeconfig_of(self, account: str) -> Path:
        return self.state / f"{account}.kubeconfig"

    def bus_files(self, server: str) -> Path:
        """What the server's bus-keeper writes for it."""
        return self.state / server.replace("nats", "bus")

    @property
    def bus_authority(self) -> Path:
        return self.bus_files("nats") / "ca.crt"

    @property
    def trust_bundle(self) -> Path:
        """The CAs that the user trusts anyway, and the bus's."""
        return self.state / "trusted.crt"

    def bus_login(self, user: str) -> Path:
        return self.state / f"{user}.bus"

    def pid_file(self, name: str) -> Path:
        return self.root / "run" / f"{name}.pid"

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def read_manifest(self) -> Manifest:
        try:
            return msgspec.json.decode(self.manifest.read_bytes(), type=Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise self.not_running() from error

    def not_running(self) -> GpuweaveError:
        return GpuweaveError(
            f"no sandbox is running in {self.root}. Start one with `gpuweave sandbox up`, "
            "or name its folder with --dir"
        )

    @contextmanager
    def control_address(self) -> Iterator[str]:
        """The keeper's socket, by a path that fits a socket address however deep the folder is."""
        descriptor = os.open(self.state, os.O_PATH)
        try:
            yield f"/proc/self/fd/{descriptor}/control"
        finally:
            os.close(descriptor)

    @contextmanager
    def take_over(self) -> Iterator[int]:
        """Locks the folder, clears what an earlier sandbox left, and yields the lock."""
        try:
            self._make_private()
            with self.marker.open("a") as lock:
                if not try_lock(lock.fileno()):
                    raise GpuweaveError(
                        f"a sandbox is already running in {self.root}. End it with "
                        f"`gpuweave sandbox down --dir {self.root}`, or choose another --dir"
                    )
                self._clear()
                yield lock.fileno()
        except OSError as error:
            raise GpuweaveError(f"cannot set up a sandbox in {self.root}: {error}") from error

    def _make_private(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.root.stat()
        advice = "Choose a new or empty folder with --dir"
        if status.st_uid != os.getuid():
            raise GpuweaveError(f"{self.root} belongs to another user. {advice}")
        if not self.marker.exists() and any(self.root.iterdir()):
            for path in (self.kubeconfig, self.env, *self._subfolders()):
                if os.path.lexists(path):
                    raise GpuweaveError(f"{path} is in the way and is not a sandbox's. {advice}")
            if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                raise GpuweaveError(f"{self.root} holds other files and is not private. {advice}")
        self.root.chmod(0o700)

    def _subfolders(self) -> tuple[Path, ...]:
        return self.state, self.nats, self.log(KEEPER).parent, self.pid_file(KEEPER).parent

    def _clear(self) -> None:
        names = [KEEPER]
        with suppress(GpuweaveError):
            names += self.read_manifest().processes
        for path in (self.kubeconfig, self.env, *map(self.log, names), *map(self.pid_file, names)):
            path.unlink(missing_ok=True)
        for store in (self.state, self.nats):
            with suppress(FileNotFoundError):
                shutil.rmtree(store)
        for subfolder in self._subfolders():
            subfolder.mkdir(mode=0o700, exist_ok=True)

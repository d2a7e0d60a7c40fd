"""The parent of every sandbox process. It starts and stops them on request.

It holds the folder's lock and the port claims, and signals only its own children, so no pid file
is ever trusted. It ends when its standard input closes, unless it was detached, and the kernel
kills its children if it dies: nothing outlives the sandbox.
"""

import asyncio
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from gpuweave.sandbox.folder import KEEPER, Folder
from gpuweave.shared.private_files import write_private

_PR_SET_PDEATHSIG = 1
_STOP_SECONDS = 20
_DOWN_SECONDS = 5
_GO_TUNING = ("GOGC", "GOMAXPROCS")


class Request(msgspec.Struct, frozen=True):
    action: Literal["start", "stop", "kill", "status", "detach", "down"]
    name: str = ""
    environ: dict[str, str] = {}


class Reply(msgspec.Struct, frozen=True):
    was_running: bool = False
    error: str = ""


async def ask_keeper(folder: Folder, request: Request) -> Reply:
    try:
        with folder.control_address() as address:
            reader, writer = await asyncio.open_unix_connection(address)
        try:
            writer.write(msgspec.json.encode(request))
            writer.write_eof()
            return msgspec.json.decode(await reader.read(), type=Reply)
        finally:
            writer.close()
    except (OSError, msgspec.DecodeError) as error:
        raise folder.not_running() from error


def launch_keeper(
    folder: Folder, held: Iterable[int], environ: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """The keeper inherits the descriptors in `held`. Requests queue until it has loaded."""
    with socket.socket(socket.AF_UNIX) as listener, folder.log(KEEPER).open("ab") as log:
        with folder.control_address() as address:
            listener.bind(address)
        listener.listen()
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(folder.root), str(listener.fileno())],
            env={**os.environ, **environ},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=(listener.fileno(), *held),
            start_new_session=True,
        )


class _Keeper:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._processes = folder.read_manifest().processes
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._ending = asyncio.Event()
        self._state = os.open(folder.state, os.O_PATH)

    async def run(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGCHLD, self._reap)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._ending.set)
        loop.add_reader(sys.stdin, self._owner_left)
        write_private(self._folder.pid_file(KEEPER), f"{os.getpid()}\n")
        server = await asyncio.start_unix_server(self._serve, sock=listener)
        self._end_if_folder_is_lost()
        await self._ending.wait()
        # Ours go first, while the servers that they say goodbye to still answer.
        ours = [name for name in self._children if self._processes[name].is_ours]
        await asyncio.gather(*(self._stop(name, _DOWN_SECONDS) for name in ours))
        await asyncio.gather(*(self._stop(name, 0) for name in list(self._children)))
        self._remove_pid_file(KEEPER)
        server.close()

    def _has_folder(self) -> bool:
        """False once it is deleted or moved, even if another sandbox has taken its place."""
        try:
            return os.path.samestat(os.fstat(self._state), self._folder.state.stat())
        except OSError:
            return False

    def _end_if_folder_is_lost(self) -> None:
        """No command could reach this sandbox to end it."""
        if self._has_folder():
            asyncio.get_running_loop().call_later(1, self._end_if_folder_is_lost)
        else:
            self._ending.set()

    def _remove_pid_file(self, name: str) -> None:
        if self._has_folder():
            self._folder.pid_file(name).unlink(missing_ok=True)

    def _owner_left(self) -> None:
        asyncio.get_running_loop().remove_reader(sys.stdin)
        self._ending.set()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            reply = await self._handle(msgspec.json.decode(await reader.read(), type=Request))
        except (OSError, ValueError) as error:
            reply = Reply(error=str(error))
        writer.write(msgspec.json.encode(reply))
        writer.close()

    async def _handle(self, request: Request) -> Reply:
        self._reap()
        was_running = request.name in self._children
        match request.action:
            case "start" if self._ending.is_set():
                return Reply(error="the sandbox is ending")
            case "start" if not was_running:
                self._start(request.name, request.environ)
            case "stop" | "kill":
                await self._stop(request.name, _STOP_SECONDS if request.action == "stop" else 0)
            case "detach":
                asyncio.get_running_loop().remove_reader(sys.stdin)
            case "down":
                self._ending.set()
        return Reply(was_running)

    def _start(self, name: str, extra: dict[str, str]) -> None:
        process = self._processes[name]
        inherited = {k: v for k, v in os.environ.items() if process.is_ours or k in _GO_TUNING}
        with self._folder.log(name).open("ab") as log:
            self._children[name] = child = subprocess.Popen(
                process.command,
                env={**inherited, **process.environ, **extra},
                cwd=self._folder.state,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=_die_with_parent(),
            )
        write_private(self._folder.pid_file(name), f"{child.pid}\n")

    async def _stop(self, name: str, patience: float) -> None:
        child = self._children.get(name)
        if child is None:
            return
        if patience:
            child.terminate()
            child.send_signal(signal.SIGCONT)  # A frozen process would never see the SIGTERM.
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._gone(child)
        child.kill()
        await self._gone(child)

    async def _gone(self, child: subprocess.Popen[bytes]) -> None:
        while child.poll() is None:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        self._reap()

    def _reap(self) -> None:
        for name, child in list(self._children.items()):
            if child.poll() is not None:
                del self._children[name]
                self._remove_pid_file(name)
                print(f"{name} (pid {child.pid}) exited with {child.returncode}", flush=True)


def _die_with_parent() -> Callable[[], None]:
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    return in_child


if __name__ == "__main__":
    root, descriptor = sys.argv[1:]
    asyncio.run(_Keeper(Folder(Path(root))).run(socket.socket(fileno=int(descriptor))))

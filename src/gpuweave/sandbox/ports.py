"""Loopback ports that stay a sandbox's own, even while the process that uses one is down."""

import random
import socket
from pathlib import Path

from gpuweave.shared.errors import GpuweaveError

HOST = "127.0.0.1"

_CANDIDATES = range(12_000, 30_000)


class PortClaims:
    """A claim is an abstract socket named after the port: every user's sandboxes see it, and it
    ends with the last process that holds it."""

    def __init__(self) -> None:
        self.sockets: list[socket.socket] = []
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
        shuffled = random.SystemRandom().sample(_CANDIDATES, len(_CANDIDATES))
        # Any outgoing connection may take an ephemeral port, so those come last.
        self._candidates = iter(sorted(shuffled, key=lambda port: low <= port <= high))

    def take(self) -> int:
        for port in self._candidates:
            if self.claim(port):
                return port
        raise GpuweaveError(f"no port from {_CANDIDATES[0]} to {_CANDIDATES[-1]} is free on {HOST}")

    def claim(self, port: int) -> bool:
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0gpuweave-sandbox-port-{port}")
            with socket.socket() as trial:
                trial.bind((HOST, port))
        except OSError:
            claim.close()
            return False
        self.sockets.append(claim)
        return True

    def close(self) -> None:
        for claim in self.sockets:
            claim.close()

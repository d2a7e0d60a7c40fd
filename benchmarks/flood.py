"""Pods bind while an integrator floods gpu-allocator. docs/limits.md has the method."""

import asyncio
import itertools
import multiprocessing
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import cyclopts
import msgspec
import nats.errors
import uvloop

from benchmarks import workload
from benchmarks.stage import watching_binds
from gpuweave.cli.output import table
from gpuweave.sandbox.cluster import Sandbox, running_sandbox
from gpuweave.shared.api.bus import SUBJECT_PREFIX, ErrorReply
from gpuweave.shared.api.meta import SECRETS, Secret
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.bus.access import BusAccess, Login
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.kube.client import Kube

_WANTED = {"vram": "1Gi"}
_FLOOD: tuple[tuple[str, workload.Object], ...] = (
    ("gpu.explain", {"request": _WANTED}),
    ("gpu.list", {}),
    ("gpu.usage", {}),
    ("gpu.allocate", {"id": "too-large", "request": {"vram": "1Ti"}}),
    ("gpu.allocate", {"id": "fits", "request": _WANTED, "leaseSeconds": 1}),
)
_BURSTS_A_SECOND = 50
_LAST_REPLY_SECONDS = 10


async def flood(url: str, login: Login, per_second: int, stop: Path) -> Counter[str]:
    """Sends without waiting for replies until `stop` exists, and counts them by code."""
    codes: Counter[str] = Counter()
    requests = itertools.cycle([(SUBJECT_PREFIX + n, msgspec.json.encode(b)) for n, b in _FLOOD])

    async def count(_: Bus, subject: str, reply: str, body: bytes, headers: bytes) -> None:
        failure = msgspec.json.decode(body, type=ErrorReply).error if body else None
        codes[failure.code if failure else "ok" if body else "no responders"] += 1

    async with await Bus.connect(BusAccess(url, lambda: login), "flood") as bus:
        inbox, sent, started = bus.nats.new_inbox(), 0, time.monotonic()
        await bus.receive(f"{inbox}.*", count)
        while not stop.exists():
            due = min(round((time.monotonic() - started) * per_second) - sent, per_second // 10)
            for subject, body in itertools.islice(requests, max(due, 0)):
                with suppress(nats.errors.OutboundBufferLimitError):
                    await bus.nats.publish(subject, body, reply=f"{inbox}.{sent}")
                    sent += 1
            await asyncio.sleep(1 / _BURSTS_A_SECOND)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_REPLY_SECONDS):
                while codes.total() < sent:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
    codes["silence"] = sent - codes.total()
    return codes


def _flood_apart(url: str, login: Login, per_second: int, stop: Path) -> Counter[str]:
    return uvloop.run(flood(url, login, per_second, stop))


async def _login(kube: Kube, secret: str) -> Login:
    return Login.from_secret((await kube.get(SECRETS.path(SYSTEM_NAMESPACE, secret), Secret)).data)


async def _ask_meanwhile(bus: Bus, seconds: list[float], failures: Counter[str]) -> None:
    while True:
        started = time.monotonic()
        try:
            await bus.call_raw("gpu.usage", b"{}")
            seconds.append(time.monotonic() - started)
        except BusError as error:
            failures[error.code] += 1
        await asyncio.sleep(0.05)


async def _round(box: Sandbox, kube: Kube, pods: int, rate: int, flooder: str) -> list[str]:
    """The pods are admitted and bound while the flood lasts."""
    bound, all_bound = itertools.count(1), asyncio.Event()
    seconds: list[float] = []
    failures: Counter[str] = Counter()
    made = workload.mixed_pods(pods, seed=0)
    for pod in made:
        pod["metadata"]["name"] += f"-{rate}"
    stop = box.directory / f"stop-{rate}"
    other = await _login(kube, "gpuweave-integrator-other")

    def on_bind(_: str) -> None:
        if next(bound) == pods:
            all_bound.set()

    async with AsyncExitStack() as stack:
        bus = await Bus.connect(BusAccess(box.nats_url, lambda: other), "other")
        await stack.enter_async_context(bus)
        await stack.enter_async_context(watching_binds(kube, on_bind))
        pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        stack.callback(stop.touch)
        login = await _login(kube, flooder)
        flooding = asyncio.wrap_future(pool.submit(_flood_apart, box.nats_url, login, rate, stop))
        await asyncio.sleep(2)
        stack.callback(asyncio.create_task(_ask_meanwhile(bus, seconds, failures)).cancel)
        started = time.monotonic()
        await workload.submit(kube, made)
        await asyncio.wait_for(all_bound.wait(), 120)
        elapsed = time.monotonic() - started
        stop.touch()
        codes = await flooding
    sent = codes.total()
    return [
        f"{rate:,}",
        f"{pods / elapsed:.0f}",
        f"{sent:,}",
        f"{codes['busy'] / max(sent, 1):.1%}",
        str(codes["silence"] + codes["no responders"]),
        f"{1000 * statistics.median(seconds):.0f} ms" if seconds else "-",
        str(failures.total()),
        f"{workload.peak_mib(box.pid('gpu-allocator')):.0f}",
    ]


async def measure(nodes: int, pods: int, rate: int, flooder: str) -> list[list[str]]:
    with tempfile.TemporaryDirectory(prefix="gpuweave-bench-") as directory:
        async with (
            running_sandbox(
                Path(directory),
                machines=workload.fleet(nodes),
                bare=True,
                services=("webhook", "gpu-allocator", "quota"),
                integrators={"flood": ["*"], "other": ["*"]},
            ) as box,
            await Kube.connect(box.kubeconfig) as kube,
        ):
            return [await _round(box, kube, pods, each, flooder) for each in (0, rate)]


def main(*, nodes: int = 500, pods: int = 1000, rate: int = 10_000, operator: bool = False) -> None:
    """Prints one row without a flood, and one with it.

    Args:
        rate: Requests a second.
        operator: Floods with the operator's login, on the connection that the store also uses.
    """
    flooder = "gpuweave-bus-operator" if operator else "gpuweave-integrator-flood"
    header = ("FLOOD/S", "BINDS/S", "SENT", "BUSY", "UNANSWERED", "OTHER CALLER", "FAILED", "MIB")
    print(table(header, uvloop.run(measure(nodes, pods, rate, flooder))))


if __name__ == "__main__":
    cyclopts.run(main)

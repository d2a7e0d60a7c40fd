"""Each service's memory under churn: `python -m benchmarks.memory`."""

import argparse
import asyncio
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import aiohttp
import uvloop

from benchmarks.churn.tenants import machine
from benchmarks.churn.users import users_of
from benchmarks.workload import logged, memory_mib
from gpuweave.sandbox.cluster import running_sandbox
from gpuweave.sandbox.processes import SERVICES, replica_names

_REPLICAS = 2
_SAMPLES_A_PART = 20
_PARTS = 6
# Each TLS connection has a buffer of 256 KiB, which becomes resident only by and by.
_MOST_RESIDENT_GROWTH = 0.1
_FEWEST_BINDS_A_MINUTE = 60


def parts(samples: Sequence[float]) -> list[float]:
    starts = range(0, len(samples), _SAMPLES_A_PART)
    return [statistics.median(samples[start : start + _SAMPLES_A_PART]) for start in starts]


async def _no_revision() -> int:
    return 0


async def _blocks(http: aiohttp.ClientSession, health_url: str) -> float:
    async with http.get(f"{health_url}/metrics") as page:
        return float((await page.text()).partition("\ngpuweave_python_blocks ")[2].split()[0])


class Measured(NamedTuple):
    binds: int
    resident_mib: dict[str, list[float]]
    thousand_blocks: dict[str, list[float]]
    repairs: list[str]


async def measure(minutes: float, pause: float, seed: int) -> Measured:
    """A process that exits ends the run."""
    names = [name for service in SERVICES for name in replica_names(service, _REPLICAS)]
    samples: dict[str, list[float]] = {name: [] for name in ("bus-keeper", *names)}
    blocks: dict[str, list[float]] = {name: [] for name in samples}
    with tempfile.TemporaryDirectory(prefix="gpuweave-memory-") as directory:
        async with (
            running_sandbox(
                Path(directory),
                machines=[machine("with-agent")],
                with_agents=True,
                bare=True,
                replicas=_REPLICAS,
                environ={"GPUWEAVE_AUDIT_SECONDS": "10"},
            ) as box,
            users_of(box, seed, 60, _no_revision, pause) as users,
            users.gate.opened(),
            aiohttp.ClientSession() as http,
        ):
            for _ in range(_PARTS * _SAMPLES_A_PART):
                await asyncio.sleep(60 * minutes / _PARTS / _SAMPLES_A_PART)
                for name, taken in samples.items():
                    # The kernel takes back the pages of idle code, which would hide growth.
                    taken.append(memory_mib(box.pid(name), "RssAnon"))
                    blocks[name].append(await _blocks(http, box.health_url(name)) / 1000)
        repairs = list(logged(box, names, "repaired "))
        return Measured(users.census.binds, samples, blocks, repairs)


def _report(what: str, samples: dict[str, list[float]]) -> float:
    """Prints a row for each process, and returns the largest growth."""
    print(f"Median {what} in each sixth of the run:")
    growths = []
    for name, taken in samples.items():
        medians = parts(taken)
        # The first sixth is left out: caches and pools fill in it.
        growths.append(medians[-1] / medians[1] - 1)
        print(f"{name:18}", *(f"{median:6.1f}" for median in medians), f"{growths[-1]:+7.1%}")
    return max(growths)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause", type=float, default=1, help="seconds between a user's pods")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    minutes = arguments.minutes
    binds, mib, blocks, repairs = uvloop.run(measure(minutes, arguments.pause, arguments.seed))
    print(f"{binds:,} binds, and {len(repairs)} repairs of the ledger", *repairs, sep="\n")
    grew = _report("resident MiB of data", mib) > _MOST_RESIDENT_GROWTH
    # Not judged: it includes Python's free lists and our bounded caches, which fill slowly.
    _report("thousands of Python's blocks", blocks)
    return grew or bool(repairs) or binds < _FEWEST_BINDS_A_MINUTE * minutes


if __name__ == "__main__":
    sys.exit(main())

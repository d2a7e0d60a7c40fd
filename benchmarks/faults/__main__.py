"""Breaks a sandbox under load, and checks every promise: `python -m benchmarks.faults`."""

import argparse
import logging
import sys
import tempfile
import time
from pathlib import Path
from typing import get_args

import uvloop

from benchmarks.faults.plan import BY_NAME
from benchmarks.faults.run import Trial, run
from benchmarks.faults.sabotage import Safeguard

_PROBLEMS_SHOWN = 40


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--binds", type=int, default=100_000, help="at least")
    parser.add_argument("--only", nargs="+", choices=BY_NAME, default=[], metavar="FAULT")
    parser.add_argument("--without", choices=get_args(Safeguard), help="then the run must fail")
    parser.add_argument("--dir", type=Path, help="keep the logs and the history here")
    given = parser.parse_args()
    if given.faults < 1:
        parser.error("--faults is at least 1")
    logging.disable(logging.WARNING)  # The users' own watches and connections fail all the time.
    trial = Trial(given.seed, given.faults, given.binds, given.only, given.without)
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gpuweave-faults-") as scratch:
        directory = (given.dir or Path(scratch)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        outcome = uvloop.run(
            run(trial, directory, lambda line: print(time.strftime("%T"), line, flush=True))
        )
    print(f"{outcome.faults.total()} faults in {(time.monotonic() - began) / 60:.1f} minutes")
    for name, count in (*outcome.faults.most_common(), *outcome.counts.items()):
        print(f"{count:9,}  {name}")
    print(f"{len(outcome.problems)} problems", *outcome.problems[:_PROBLEMS_SHOWN], sep="\n")
    return bool(outcome.problems)


if __name__ == "__main__":
    sys.exit(main())

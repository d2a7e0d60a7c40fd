"""Run it as `python -m benchmarks.differential`. docs/rules.md has the method."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cyclopts
import uvloop

from benchmarks.differential.case import VERDICTS_PER_CASE, random_case
from benchmarks.differential.compare import compare
from gpuweave.cli.output import print_json, say, table


def main(*, verdicts: int = 10_000, seed: int = 0, show: bool = False) -> None:
    """Compares gpuweave's verdicts with kube-scheduler's, and exits 1 if any differ.

    Args:
        verdicts: How many pairs of pod and node, rounded up to whole clusters.
        seed: That of the first cluster. Each further one takes the next number.
        show: Only print the objects of the first cluster.
    """
    if show:
        print_json(random_case(seed)._asdict())
        return
    clusters = max(1, math.ceil(verdicts / VERDICTS_PER_CASE))

    def seeds() -> Iterator[int]:
        for number in range(clusters):
            say(f"cluster {number + 1} of {clusters}")
            yield seed + number

    with tempfile.TemporaryDirectory(prefix="gpuweave-differential-") as directory:
        tally = uvloop.run(compare(Path(directory), seeds()))
    for disagreement in tally.disagreements:
        print(disagreement, end="\n\n")
    rows = [(c, str(n), str(tally.sole_misses[c])) for c, n in tally.misses.most_common()]
    print(table(("CAUSE", "MISSES", "AS THE ONLY CAUSE"), rows))
    print(
        f"\n{tally.verdicts:,} verdicts, {tally.fits:,} of them fits. "
        f"Pods with a disagreement: {len(tally.disagreements)}"
    )
    raise SystemExit(bool(tally.disagreements))


if __name__ == "__main__":
    cyclopts.run(main)

"""The packing test, a drifting mix with departures, and the time that a decision takes.

Run `python -m benchmarks.packing --help`. docs/packing.md has the method.
"""

import heapq
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Annotated, TypeVar

from cyclopts import App, Parameter, validators
from rich.console import Console
from rich.progress import track
from rich.table import Table

from benchmarks.mixes import A100, MIXES, cards_wanted, demands, fleet_of
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.packing.policies import POLICIES
from gpuweave.shared.placement.simulation import Simulation
from gpuweave.shared.traces import read_nodes, read_pods

NODE_LIST = "openb_node_list_gpu_node.csv"
POD_LIST_PREFIX = "openb_pod_list_"
PUBLISHED = {
    "default": ("92.86", "95.23"),
    "gpushare100": ("84.62", "86.64"),
    "multigpu50": ("95.62", "97.09"),
    "cpu250": ("91.21", "93.20"),
    "gpuspec33": ("80.40", "87.84"),
}
"""Best fit, then FGD."""
CREDIT = (
    'Trace by Alibaba and HKUST. Published figures from Weng et al., "Beware of Fragmentation: '
    'Scheduling GPU-Sharing Workloads with Fragmentation Gradient Descent", USENIX ATC 2023.'
)
COMPARED = ("pack", "best-fit")

_Case = TypeVar("_Case")


def arrivals(pods: Sequence[Demand], cards: int, seed: int) -> list[Demand]:
    """The list shuffled, then draws from it, for as long as the demand stays within `cards`."""
    if not any(pod.gpu for pod in pods):
        raise GpuweaveError("no pod of the list wants a card, so it can never fill the fleet")
    random = Random(seed)
    shuffled = random.sample(pods, len(pods))
    order: list[Demand] = []
    wanted = 0.0
    while True:
        pod = shuffled.pop() if shuffled else random.choice(pods)
        wanted += cards_wanted(pod)
        if wanted > cards + 1e-6:
            return order
        order.append(pod)


def packing_score(machines: Sequence[Machine], order: Sequence[Demand], policy: str) -> float:
    simulation = Simulation(machines, POLICIES[policy]())
    for number, demand in enumerate(order):
        simulation.arrive(str(number), demand)
    return simulation.granted_percent()


def drift_score(nodes: int, pods_per_mix: int, policy: str, seed: int) -> float:
    """The percentage of the wanted capacity that is granted, while each mix fades into the next.

    Time is counted in cards wanted, so that a pod which stays for as long as the fleet has cards
    makes the offered load equal the fleet. A pod that does not fit on arrival is lost.
    """
    random = Random(seed)
    machines = fleet_of(nodes)
    mean_stay = sum(len(machine.cards) for machine in machines)
    streams = [demands(mix, random) for mix in random.sample(MIXES, len(MIXES))]
    simulation = Simulation(machines, POLICIES[policy]())
    leaving: list[tuple[float, str]] = []
    wanted = granted = 0.0
    for number in range(pods_per_mix * len(streams)):
        demand = next(streams[int(number / pods_per_mix + random.random()) % len(streams)])
        wanted += cards_wanted(demand)
        leaves_at = wanted + random.expovariate(1 / mean_stay)
        while leaving and leaving[0][0] <= wanted:
            simulation.leave(heapq.heappop(leaving)[1])
        if simulation.arrive(str(number), demand):
            granted += cards_wanted(demand)
            heapq.heappush(leaving, (leaves_at, str(number)))
    return 100 * granted / wanted


def decision_times(nodes: int, pods: int, policy: str) -> list[float]:
    """Milliseconds of CPU to observe, place and add each pod. Nearly every pod is unique."""
    simulation = Simulation(fleet_of(nodes, [(A100, 8, 96)]), POLICIES[policy]())
    times = []
    stream = (d for d in demands("any-size", Random(0)) if not (d.gpu and d.gpu.models))
    for number, demand in enumerate(islice(stream, pods)):
        start = time.thread_time()
        simulation.arrive(str(number), demand)
        times.append((time.thread_time() - start) * 1000)
    return times


def _trace_table(data: Path, lists: Sequence[str], seeds: int) -> Table:
    machines = read_nodes(data / NODE_LIST)
    cards = sum(len(machine.cards) for machine in machines)
    columns = "pod list", *COMPARED, "published best fit", "published FGD", "pack, s a trace"
    table = Table(*columns, title="Card capacity granted, %", caption=CREDIT)
    for name in lists or _pod_lists(data):
        pods = [pod.demand for pod in read_pods(data / f"{POD_LIST_PREFIX}{name}.csv")]
        orders = [arrivals(pods, cards, seed) for seed in range(seeds)]
        (pack, seconds), (best_fit, _) = (
            _mean(f"{name}, {policy}", orders, partial(packing_score, machines, policy=policy))
            for policy in COMPARED
        )
        table.add_row(name, pack, best_fit, *PUBLISHED.get(name, ("", "")), seconds)
    return table


def _pod_lists(data: Path) -> list[str]:
    paths = data.glob(f"{POD_LIST_PREFIX}*.csv")
    return sorted(path.stem.removeprefix(POD_LIST_PREFIX) for path in paths)


def _made_up_table(seeds: int) -> Table:
    table = Table("mix", *COMPARED, title="Made-up mixes, % granted")
    machines = fleet_of(200)
    cards = sum(len(machine.cards) for machine in machines)
    for mix in MIXES:
        lists = (list(islice(demands(mix, Random(seed)), 2000)) for seed in range(seeds))
        orders = [arrivals(pods, cards, seed) for seed, pods in enumerate(lists)]
        runs = (partial(packing_score, machines, policy=policy) for policy in COMPARED)
        table.add_row(mix, *(_mean(mix, orders, run)[0] for run in runs))
    drifts = (partial(drift_score, 100, 2000, policy) for policy in COMPARED)
    table.add_row("drift, departures", *(_mean("drift", range(seeds), run)[0] for run in drifts))
    return table


def _speed_table() -> Table:
    table = Table("nodes", "pods", "mean", "slowest", title="pack, ms of CPU a pod")
    for nodes, pods in ((1000, 5000), (5000, 50_000)):
        with Console(stderr=True).status(f"Timing {nodes} nodes"):
            times = decision_times(nodes, pods, "pack")
        table.add_row(str(nodes), str(pods), f"{fmean(times):.2f}", f"{max(times):.1f}")
    return table


def _mean(label: str, cases: Sequence[_Case], run: Callable[[_Case], float]) -> tuple[str, str]:
    """The mean score, and the seconds of CPU that a run takes."""
    console = Console(stderr=True)
    start = time.thread_time()
    shown = track(cases, label, console=console, transient=True, disable=not console.is_terminal)
    score = fmean(map(run, shown))
    return f"{score:.2f}", f"{(time.thread_time() - start) / len(cases):.1f}"


def main(
    *,
    data: Path | None = None,
    seeds: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10,
    lists: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative="")] = (),
) -> None:
    """Measure how tightly, and how fast, the policies pack.

    Parameters
    ----------
    data
        The folder with Alibaba's 2023 GPU trace. Without it, only made-up mixes run.
    seeds
        How many runs each figure is the mean of.
    lists
        Run only these pod lists of the trace, such as `default cpu250`.
    """
    console = Console()
    if data is not None:
        console.print(_trace_table(data, lists, seeds))
    elif lists:
        raise GpuweaveError("--lists names pod lists of the trace. Give its folder with --data")
    if not lists:
        console.print(_made_up_table(seeds))
        console.print(_speed_table())


if __name__ == "__main__":
    app = App(name="python -m benchmarks.packing", default_command=main)
    try:
        app()
    except GpuweaveError as error:
        raise SystemExit(f"packing: {error}") from None

"""Gets both schedulers' verdicts, and counts them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from benchmarks.differential import peer, stage
from benchmarks.differential.case import random_case
from benchmarks.differential.nodes import NODE_NAMES
from benchmarks.workload import Object
from gpuweave.sandbox.cluster import Sandbox, running_sandbox
from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.explain import Explanation
from gpuweave.shared.placement.fleet import Fleet


@dataclass
class Tally:
    verdicts: int = 0
    fits: int = 0
    misses: Counter[Cause] = field(default_factory=Counter)
    sole_misses: Counter[Cause] = field(default_factory=Counter)
    """Those that no other cause shares: only they show that a rule is not too strict."""
    disagreements: list[str] = field(default_factory=list)

    def count(self, misses: Iterable[Miss]) -> None:
        causes = {miss.cause for miss in misses}
        self.verdicts += 1
        self.fits += not causes
        self.misses.update(causes)
        if len(causes) == 1:
            self.sole_misses.update(causes)


async def compare(directory: Path, seeds: Iterable[int]) -> Tally:
    tally = Tally()
    async with (
        running_sandbox(directory, bare=True, services=()) as box,
        await Kube.connect(box.kubeconfig) as kube,
    ):
        await stage.prepare(kube)
        await peer.prepare(kube)
        for seed in seeds:
            await _compare_case(box, kube, seed, tally)
    return tally


async def _compare_case(box: Sandbox, kube: Kube, seed: int, tally: Tally) -> None:
    """The verdicts are equal node by node exactly if kube-scheduler finds that the pod fits all
    the nodes that we accept, and none of those that we refuse."""
    case = random_case(seed)
    async with stage.staged(kube, case):
        cluster = Cluster(kube, SYSTEM_NAMESPACE)
        await cluster.load()
        ours = [await _our_verdicts(kube, cluster.fleet, pod) for pod in case.pods]
        questions = [
            (pod, nodes)
            for pod, (fitting, _) in zip(case.pods, ours, strict=True)
            for nodes in (fitting, set(NODE_NAMES) - fitting)
        ]
        answers = iter(await peer.ask(box, kube, questions))
    for pod, (fitting, misses) in zip(case.pods, ours, strict=True):
        accepted, refused = next(answers), next(answers)
        for node in NODE_NAMES:
            tally.count(misses[node])
        faults = []
        if accepted.fitting != len(fitting):
            faults.append(f"kube-scheduler refuses some that we accept: {accepted.message}")
        if refused.fitting:
            faults.append(f"kube-scheduler accepts {refused.fitting} of those that we refuse")
        if fitting != {node for node in NODE_NAMES if not misses[node]}:
            faults.append(f"our explanation differs from our decision, {sorted(fitting)}")
        if faults:
            tally.disagreements.append(_report(seed, pod, misses, faults))


async def _our_verdicts(
    kube: Kube, fleet: Fleet, manifest: Object
) -> tuple[set[str], dict[str, tuple[Miss, ...]]]:
    path = PODS.path(manifest["metadata"]["namespace"])
    stored = await kube.create(path, manifest, query={"dryRun": "All"})
    demand = demand_of(msgspec.json.decode(stored, type=Pod))
    mask = fitting_nodes(fleet, demand)
    return (
        {node.name for node in fleet.nodes.values() if mask[node.row]},
        {verdict.node: verdict.misses for verdict in Explanation(fleet, demand).verdicts()},
    )


def _report(seed: int, pod: Object, misses: dict[str, tuple[Miss, ...]], faults: list[str]) -> str:
    lines = [
        f"Seed {seed}, {pod['metadata']['name']}:",
        *faults,
        *(f"{n}: {'; '.join(m.message for m in misses[n]) or 'fits'}" for n in NODE_NAMES),
        msgspec.json.encode(pod).decode(),
        f"To repeat it: python -m benchmarks.differential --seed {seed} --verdicts 1",
    ]
    return "\n  ".join(lines)

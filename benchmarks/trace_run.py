"""Runs a published trace for real: through the API server, the webhook and the allocator.

Run it as `python -m benchmarks.trace_run --nodes CSV --pods CSV`. It exits 1 if a check that reads
only the bound pods finds a card or a node overfilled.
"""

import tempfile
import time
from pathlib import Path

import cyclopts
import uvloop

from benchmarks import workload
from benchmarks.workload import Object
from gpuweave.cli.output import say
from gpuweave.sandbox.audit import audit
from gpuweave.sandbox.cluster import running_sandbox
from gpuweave.sandbox.waiting import NotYet, wait_until
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.listing import list_all
from gpuweave.shared.traces import TracePod, read_nodes, read_pods


def manifest(entry: TracePod) -> Object:
    """Pods with no GPU are ours too: two schedulers could both take a node's last CPU."""
    needs, gpu = dict(entry.demand.resources), entry.demand.gpu
    requests = {"cpu": f"{needs.get('cpu', 0)}m", "memory": str(needs.get("memory", 0))}
    wants = {}
    if gpu is not None:
        wants = {"share": f"{gpu.share_milli / 1000:g}", "gpu-count": str(gpu.count)}
        if gpu.models:
            wants["gpu-model"] = ",".join(gpu.models)
    return workload.pod(entry.name, requests, wants, schedulerName=names.SCHEDULER)


async def run(nodes: Path, pods: Path) -> int:
    machines, trace = read_nodes(nodes), read_pods(pods)
    with tempfile.TemporaryDirectory(prefix="gpuweave-bench-") as directory:
        async with (
            running_sandbox(Path(directory), machines=machines, bare=True, progress=say) as box,
            await Kube.connect(box.kubeconfig) as kube,
        ):

            async def all_decided() -> None:
                query = {"fieldSelector": "spec.nodeName="}
                unbound = (await list_all(kube, PODS.path(), Pod, query)).items
                if undecided := sum(not pod.status.conditions for pod in unbound):
                    raise NotYet(f"{undecided} have neither a node nor a reason")

            say(f"Submitting {len(trace):,} pods")
            started = time.monotonic()
            await workload.submit(kube, map(manifest, trace))
            await wait_until("pods are undecided", all_decided)
            seconds = time.monotonic() - started
            result = await audit(kube)
    print(
        f"{result.bound_pods:,} of {len(trace):,} pods bound in {seconds:.0f} s; "
        f"{result.granted_milli / result.cards / 10:.2f}% of {result.cards:,} cards granted; "
        f"{len(result.faults)} cards or nodes overfilled",
        *result.faults,
        sep="\n",
    )
    return 1 if result.faults else 0


def main(*, nodes: Path, pods: Path) -> int:
    """Takes the CSV files that `gpuweave simulate` takes."""
    return uvloop.run(run(nodes, pods))


if __name__ == "__main__":
    raise SystemExit(cyclopts.run(main))

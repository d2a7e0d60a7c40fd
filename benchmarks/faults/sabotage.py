"""Takes a safeguard out of gpu-allocator, to show that the checker notices."""

import sys
from pathlib import Path
from typing import Literal
from unittest.mock import AsyncMock, patch

from gpuweave.shared.api.pod import Pod
from gpuweave.shared.kube.cluster import Cluster

Safeguard = Literal["fencing", "rebuild"]


def environ_without(safeguard: Safeguard, directory: Path) -> dict[str, str]:
    """Python runs a `sitecustomize` on its path before the program."""
    (directory / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'gpu-allocator' in sys.orig_argv:\n"
        f"    from {__name__} import take_out\n"
        f"    take_out({safeguard!r})\n"
    )
    return {"PYTHONPATH": f"{directory}:{Path(__file__).parents[2]}"}


def take_out(safeguard: Safeguard) -> None:
    print(f"running without the {safeguard}", file=sys.stderr)
    if safeguard == "fencing":
        fence = "gpuweave.services.gpu_allocator.leader.fence_unbound_pods"
        patch(fence, AsyncMock(return_value=[])).start()
        return
    pod_changed = Cluster._pod_changed

    def only_own_grants(cluster: Cluster, old: Pod | None, new: Pod | None) -> None:
        pod_changed(cluster, old, new)
        if new is not None and old is None and new.spec.node_name:
            cluster.release(new.metadata.uid)

    patch.object(Cluster, "_pod_changed", only_own_grants).start()

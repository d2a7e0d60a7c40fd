"""How the CLI reaches the cluster and the bus."""

import os
from typing import Annotated

from cyclopts import Parameter

from gpuweave.shared.api.names import SYSTEM_NAMESPACE
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube, NotFound
from gpuweave.shared.kube.cluster import Cluster

Json = Annotated[bool, Parameter(negative=(), help="Print JSON.")]
Context = Annotated[str | None, Parameter(help="The kubeconfig context. Default: the current one.")]


async def connect_bus() -> Bus:
    url = os.environ.get("NATS_URL")
    if not url:
        raise GpuweaveError(
            "NATS_URL is not set. Set it to the bus's address; for a sandbox, source the `env` "
            "file in its folder"
        )
    return await Bus.connect(url, "gpuweave-cli")


async def read_cluster(kube: Kube) -> Cluster:
    cluster = Cluster(kube, os.environ.get("GPUWEAVE_NAMESPACE", SYSTEM_NAMESPACE))
    try:
        await cluster.load()
    except NotFound as error:
        raise GpuweaveError(
            f"this cluster lacks gpuweave's CRDs ({error}). Install the chart, or check KUBECONFIG"
        ) from error
    return cluster

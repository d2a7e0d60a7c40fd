"""The GPUCluster resource: a set of pools, declared together."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.pool import GpuPoolSpec
from gpuweave.shared.api.pool_status import GpuPoolStatus

GPU_CLUSTERS = Kind(API_VERSION, "gpuclusters")


class DeclaredPool(Record, frozen=True):
    name: Annotated[
        str,
        Meta(
            pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
            max_length=63,
            description="The name of the GPUPool.",
        ),
    ]
    spec: GpuPoolSpec = GpuPoolSpec()


class GpuClusterSpec(Record, frozen=True):
    pools: Annotated[
        tuple[DeclaredPool, ...],
        Meta(
            max_length=64,
            extra_json_schema={
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["name"],
            },
        ),
    ] = ()


class GpuClusterStatus(GpuPoolStatus, frozen=True):
    pools: Annotated[int, Meta(description="The pools that it owns.")] = 0


class GpuCluster(KubeObject, frozen=True):
    """Declares GPUPools, owns them, and sums their status."""

    spec: GpuClusterSpec = GpuClusterSpec()
    status: GpuClusterStatus | None = None

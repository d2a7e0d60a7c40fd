"""Binds or provisions the claims that wait for their first consumer."""

from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.holder import Holder


async def bind_volumes(
    kube: Kube, cluster: Cluster, leadership: Leadership, holder: Holder
) -> None:
    """Returns once the holder's claims are bound, or it is released. Raises GpuweaveError."""

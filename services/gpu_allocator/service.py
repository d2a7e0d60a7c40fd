"""Starts gpu-allocator: a warm standby first, and the leader when its turn comes."""

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.leader import Leader
from gpuweave.services.gpu_allocator.metrics import Metrics
from gpuweave.services.gpu_allocator.settings import AllocatorSettings
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.leading import connected, leading
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.runner import Runtime, Service

_NAME = "gpu-allocator"


async def main(runtime: Runtime, settings: AllocatorSettings) -> None:
    async with connected(runtime, settings, _NAME) as (watches, bus):
        cluster = Cluster(watches, settings.namespace)
        policy = PoolPolicies()
        backlog = Backlog(cluster, policy)
        cluster.observers.append(backlog)
        metrics = Metrics(runtime.metrics, cluster.fleet, backlog.queue)
        for informer in cluster.informers:
            runtime.spawn("watch", informer.run())
        await cluster.synced()
        async with leading(runtime, watches, settings, _NAME) as term:
            leadership = term.leadership
            leader = Leader(runtime, settings, bus, cluster, backlog, policy, leadership, metrics)
            await leader.take_over(term.began_cleanly)
            await runtime.stopping()
            term.ends_cleanly = await leader.wind_down()


SERVICE = Service(_NAME, AllocatorSettings, main)

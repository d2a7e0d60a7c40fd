"""Starts gpu-allocator: a warm standby first, and the leader when its turn comes."""

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.leader import Leader
from gpuweave.services.gpu_allocator.metrics import Metrics
from gpuweave.services.gpu_allocator.settings import AllocatorSettings
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.runner import Runtime, Service

_NAME = "gpu-allocator"


async def main(runtime: Runtime, settings: AllocatorSettings) -> None:
    async with (
        runtime.kube.separate_pool() as watches,
        await Bus.connect(settings.nats_url, _NAME, wait=True) as bus,
        runtime.loops(),
    ):
        runtime.spawn("NATS", bus.until_lost())
        cluster = Cluster(watches, settings.namespace)
        policy = PoolPolicies()
        backlog = Backlog(cluster, policy)
        cluster.observers.append(backlog)
        metrics = Metrics(runtime.metrics, cluster.fleet, backlog.queue)
        for informer in cluster.informers:
            runtime.spawn("watch", informer.run())
        await cluster.synced()
        runtime.ready()

        leadership = Leadership(watches, settings.namespace, f"gpuweave-{_NAME}")
        took_over_cleanly = await leadership.acquire()
        clean = False
        try:
            runtime.spawn("lease", leadership.keep())
            leader = Leader(runtime, settings, bus, cluster, backlog, policy, leadership, metrics)
            await leader.take_over(took_over_cleanly)
            await runtime.stopping()
            clean = await leader.wind_down()
        finally:
            await leadership.release(clean=clean)


SERVICE = Service(_NAME, AllocatorSettings, main)

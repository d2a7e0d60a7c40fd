"""Joins the loops that keep the fleet's objects and its cost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from gpuweave.services.controller.cards import Cards
from gpuweave.services.controller.claims import follow_claims
from gpuweave.services.controller.clusters import Clusters
from gpuweave.services.controller.cost_metrics import CostMetrics
from gpuweave.services.controller.gpu_nodes import GpuNodes
from gpuweave.services.controller.holdings import BoundPod, egpu_holding, pod_holding
from gpuweave.services.controller.meter import Meter
from gpuweave.services.controller.pools import PoolStatuses
from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.services.controller.view import FleetView
from gpuweave.shared.api.cost import COST
from gpuweave.shared.api.egpu import EGPUS, Egpu
from gpuweave.shared.api.names import SCHEDULER
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.bus.kv import Bucket
from gpuweave.shared.bus.server import BusServer
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.kube.machines import Machines
from gpuweave.shared.leading import Links
from gpuweave.shared.runner import Runtime

_HOLDING_PODS = (
    f"spec.schedulerName={SCHEDULER},spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
)
_DRAIN_SECONDS = 2


class FleetLoops:
    def __init__(self, runtime: Runtime, links: Links, system_namespace: str) -> None:
        kube, watches = runtime.kube, links.watches
        self._runtime = runtime
        self._bus = links.bus
        self._view = view = FleetView()
        self._pools = PoolStatuses(kube, watches, view)
        self._cards = Cards(kube, watches, view)
        clusters = Clusters(kube, watches)
        machines = Machines(watches, system_namespace, view.set_machine)
        self.reconcilers: list[Reconciler[Any]] = [
            self._pools.reconciler,
            clusters.clusters,
            clusters.pools,
            GpuNodes(kube, watches, view).reconciler,
        ]
        self.informers: list[Informer[Any]] = [
            *machines.configuration,
            *machines.inventory,
            self._pools.templates,
            self._cards.informer,
            Informer(
                watches,
                PODS.path(),
                BoundPod,
                lambda old, new: view.replace_holding(pod_holding(old), pod_holding(new)),
                {"fieldSelector": _HOLDING_PODS},
                unhurried=True,
            ),
            Informer(
                watches,
                EGPUS.path(),
                Egpu,
                lambda old, new: view.replace_holding(egpu_holding(old), egpu_holding(new)),
            ),
        ]

    @asynccontextmanager
    async def leading(self, leadership: Leadership, store_replicas: int) -> AsyncIterator[None]:
        runtime, pools = self._runtime, self._pools.reconciler
        asked = asyncio.Event()
        runtime.spawn("claims", follow_claims(self._bus, self._view, asked))
        await asked.wait()
        runtime.spawn("GPU objects", self._cards.run(leadership))

        bucket = Bucket(self._bus, "gpuweave-cost", store_replicas)
        meter = Meter(bucket, leadership, self._view, pools.informer.objects)
        pools.listeners.append(meter.pool_changed)
        server = BusServer(self._bus, runtime.tracer, runtime.metrics, lease=leadership)

        async def count() -> None:
            # In a loop of its own, so that a store that is away holds up nothing else.
            await meter.load()
            runtime.metrics.register(CostMetrics(meter.accounts))
            await server.serve(COST, meter.answer)
            runtime.spawn("cost store", meter.keys.run())
            await meter.run()

        runtime.spawn("cost", count())
        yield
        await server.drain(_DRAIN_SECONDS)
        await meter.wind_down()

"""The subjects that only read."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import asdict

from gpuweave.services.gpu_allocator.backlog import Backlog
from gpuweave.services.gpu_allocator.reasons import with_leaders_view
from gpuweave.services.gpu_allocator.reservations import Reservations
from gpuweave.shared.api import gpu_messages as messages
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.paging import page_of
from gpuweave.shared.bus.wanted import claim_demand
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.pool_policies import PoolPolicies
from gpuweave.shared.placement.report import Reporter
from gpuweave.shared.placement.usage import capacity_of, grant_of, tallies, usage_of


class Queries:
    def __init__(
        self, cluster: Cluster, policies: PoolPolicies, backlog: Backlog, reservations: Reservations
    ) -> None:
        self._policies = policies
        self._backlog = backlog
        self._reservations = reservations
        self._cluster = cluster
        self._fleet = cluster.fleet

    async def grants(self, request: messages.ListRequest) -> messages.ListReply:
        holders = ((holder.id, holder) for holder in self._holders(request) if holder.slices)
        page, cursor = page_of(holders, request)
        return messages.ListReply(items=[grant_of(holder) for holder in page], next=cursor)

    async def usage(self, request: messages.ListRequest) -> messages.UsageReply:
        by_namespace = defaultdict(list)
        for namespace, kind, tally in tallies(self._fleet, request.node):
            if request.namespace in (None, namespace) and request.kind in (None, kind):
                by_namespace[namespace].append(tally)
        page, cursor = page_of(((name, name) for name in by_namespace), request)
        return messages.UsageReply(
            capacity=capacity_of(self._fleet),
            used=usage_of(chain(*by_namespace.values())),
            items=[
                messages.NamespaceUsage(namespace=name, **asdict(usage_of(by_namespace[name])))
                for name in page
            ],
            next=cursor,
        )

    async def ports(self, request: messages.ListRequest) -> messages.PortsReply:
        in_use = (
            (
                f"{holder.node} {port.port:05} {port.protocol} {port.ip} {holder.id}",
                messages.PortInUse(holder.node, *port, holder.namespace, holder.name),
            )
            for holder in self._holders(request)
            for port in set(holder.host_ports)
        )
        return messages.PortsReply(*page_of(in_use, request))

    async def explain(self, request: messages.ExplainRequest) -> messages.ExplainReply:
        if request.cursor and not (request.cursor.isdecimal() and len(request.cursor) < 10):
            raise BusError(ErrorCode.INVALID, "`cursor` must be the `next` of the page before")
        reporter = Reporter(self._fleet, self._policies, int(request.cursor or 0), request.limit)
        if request.request is not None:
            return reporter.demand(claim_demand(request.request, request.namespace, {}))
        pod = self._cluster.pods.objects.get(f"{request.namespace}/{request.pod}")
        if pod is None:
            message = f"there is no pod {request.pod} in the namespace {request.namespace}"
            raise BusError(ErrorCode.NOT_FOUND, message)
        return with_leaders_view(
            reporter.pod(pod), pod.metadata.uid, self._backlog, self._reservations
        )

    def _holders(self, request: messages.ListRequest) -> Iterator[Holder]:
        holders = self._fleet.holders
        if request.node is not None:
            node = self._fleet.nodes.get(request.node)
            holders = node.holders if node else {}
        return (
            holder
            for holder in holders.values()
            if request.namespace in (None, holder.namespace)
            and request.kind in (None, holder.kind)
            and not holder.reserved
        )

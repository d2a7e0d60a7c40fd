"""The `nodes.*` subjects. An order is remembered on the claims that it led to."""

import time
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from gpuweave.services.node_expander import standing
from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.buyer import PAUSED, why_none
from gpuweave.services.node_expander.claims import ClaimWriter, next_serial, trace_note
from gpuweave.services.node_expander.market import market_of
from gpuweave.services.node_expander.view import View
from gpuweave.shared.api import names
from gpuweave.shared.api.bus import ErrorCode
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.node_messages import (
    ExpandReply,
    ExpandRequest,
    NodesReply,
    NodesRequest,
    bought_node,
)
from gpuweave.shared.api.pod import Pod, PodSpec
from gpuweave.shared.api.provisioning import ClaimMeta, GpuNodeClaim
from gpuweave.shared.api.request import encode_request
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.bus.paging import page_of
from gpuweave.shared.bus.wanted import claim_demand
from gpuweave.shared.placement.expansion.purchase import plan_purchase
from gpuweave.shared.placement.plan import Member

ORDER = f"{names.PREFIX}order"
_TERMS = f"{names.PREFIX}order-terms"
_SERVES = f"{names.PREFIX}order-serves"


def list_nodes(books: Books, request: NodesRequest) -> NodesReply:
    claims = books.claims.objects.items()
    page, cursor = page_of(
        ((n, c) for n, c in claims if request.pool in (None, c.spec.pool)), request
    )
    return NodesReply(books.paused, [bought_node(claim) for claim in page], cursor)


def check_order(books: Books, request: ExpandRequest) -> None:
    claim_demand(request.request, request.namespace, {})
    if not books.provisioning or request.pool not in (None, *books.provisioning):
        which = f"the pool {request.pool} does not buy" if request.pool else "no pool buys"
        raise BusError(ErrorCode.NOT_FOUND, f"{which} nodes: set a GPUPool's spec.provisioning")


async def expand(
    books: Books, view: View, writer: ClaimWriter, request: ExpandRequest
) -> ExpandReply:
    """A repeat buys only what is still missing, as after a crash or a failed launch."""
    await view.read_bus_claims()
    await books.claims.resync()
    order = f"{request.namespace}/{request.id}"
    asked = msgspec.json.encode((request.request, request.count, request.pool))
    terms = blake2b(asked, digest_size=8).hexdigest()
    claims = [
        c for c in books.claims.objects.values() if c.metadata.annotations.get(ORDER) == order
    ]
    if any(claim.metadata.annotations.get(_TERMS) != terms for claim in claims):
        message = f"{order} was used for a different request: choose another id"
        raise BusError(ErrorCode.CONFLICT, message)
    claims = list(filter(standing.stays, claims))
    missing = request.count - sum(map(_serves, claims))
    if missing <= 0:
        return ExpandReply(request.id, [bought_node(claim) for claim in claims], 0, "")
    if books.paused and not request.dry_run:
        raise BusError(ErrorCode.CONFLICT, PAUSED)

    # Nodes on their way are somebody else's, and the pool's own floor is the buyer's business.
    market = market_of(books, view, time.time(), request.pool)
    limits = {
        p: limit._replace(missing_nodes=0, warm_cards=0) for p, limit in market.limits.items()
    }
    with view.without(claim.status.node_name for claim in claims):
        purchase = plan_purchase(view.fleet, _members(request, missing), [], market.offers, limits)
    # The first claim also answers for the free room, which may be taken before a repeat.
    had_room = missing - len(purchase.unserved) - sum(len(node.pods) for node in purchase.nodes)
    for serial, node in enumerate(purchase.nodes, next_serial(books.claims.objects)):
        spec = market.specs[node.offer.key]
        notes = {ORDER: order, _TERMS: terms, _SERVES: str(len(node.pods) + had_room)}
        had_room = 0
        notes |= trace_note()
        planned = GpuNodeClaim(metadata=ClaimMeta(), spec=spec)
        claims.append(planned if request.dry_run else await writer.create(serial, spec, notes))
    await books.claims.resync()
    cause = next(iter(purchase.unserved.values()), "")
    shown = [bought_node(claim) for claim in claims]
    return ExpandReply(request.id, shown, len(purchase.unserved), cause and why_none(cause, market))


def _serves(claim: GpuNodeClaim) -> int:
    count = claim.metadata.annotations.get(_SERVES, "")
    return int(count) if count.isdecimal() and len(count) < 10 else 0


def _members(request: ExpandRequest, count: int) -> list[Member]:
    demand = replace(claim_demand(request.request, request.namespace, {}), pool=request.pool or "")
    assert demand.gpu is not None
    notes = {names.REQUEST: encode_request(demand.gpu)}
    stand_ins = (
        ObjectMeta(request.id, request.namespace, f"order {number}", annotations=notes)
        for number in range(count)
    )
    return [Member(Pod(metadata=metadata, spec=PodSpec()), demand) for metadata in stand_ins]

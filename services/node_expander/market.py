"""What each pool may buy at this moment, in the planner's terms."""

import math
from collections.abc import Container
from fractions import Fraction
from typing import NamedTuple

from gpuweave.services.node_expander import standing
from gpuweave.services.node_expander.books import Books
from gpuweave.services.node_expander.provider import expected_labels
from gpuweave.services.node_expander.view import View
from gpuweave.shared.api.amounts import thousandths, whole_mib
from gpuweave.shared.api.gpu_node import CardSpec, GpuNode, GpuNodeSpec
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.node import Node, NodeSpec, NodeStatus, Taint
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.provisioning import (
    ClaimSpec,
    GpuNodeClaim,
    Phase,
    Provisioning,
)
from gpuweave.shared.placement.decide import fitting_nodes
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.expansion.offers import Offer, PoolLimits
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.machine import Machine, machine_of
from gpuweave.shared.placement.rules.registry import MACHINE_RULES

_AMPLE_DISK = "1Pi"


class Market(NamedTuple):
    offers: list[Offer]
    specs: dict[str, ClaimSpec]
    """By the offer's key."""
    coming: list[Offer]
    fresh_nodes: set[str]
    """Nodes that exist, but count as coming."""
    limits: dict[str, PoolLimits]
    notes: list[str]
    """Why offers that a pool names are not among them."""


def market_of(books: Books, view: View, now: float, only_pool: str | None = None) -> Market:
    market = Market([], {}, [], set(), {}, [])
    daemons = _daemons(view)
    for pool, terms in books.provisioning.items():
        if only_pool not in (None, pool):
            continue
        claims = books.of_pool(pool)
        market.limits[pool] = limits_of(terms, claims, view.node_claims.objects)
        for spec in _on_sale(books, pool, terms, market.notes):
            if offer := _offer(spec, books, view, daemons):
                market.offers.append(offer)
                market.specs[offer.key] = spec
        for claim in claims:
            if _is_coming(claim, terms, view, now) and (
                offer := _offer(claim.spec, books, view, daemons)
            ):
                market.coming.append(offer)
                market.fresh_nodes.add(claim.status.node_name)
    return market


def limits_of(
    terms: Provisioning, claims: list[GpuNodeClaim], node_claims: Container[str]
) -> PoolLimits:
    costing = standing.costing(claims, node_claims)
    spent = sum(Fraction(claim.spec.cost_per_hour) for claim in costing)
    budget = terms.max_cost_per_hour
    more_nodes = max(0, terms.max_nodes - len(costing))
    return PoolLimits(
        more_nodes=more_nodes,
        more_cost=math.inf if budget is None else max(0, float(Fraction(budget) - spent)),
        missing_nodes=min(more_nodes, max(0, terms.min_nodes - sum(map(standing.stays, claims)))),
        warm_cards=terms.warm_cards,
    )


def why_refused(claim: GpuNodeClaim, terms: Provisioning, books: Books, view: View) -> str:
    """Why a pending claim may not be launched, if so. Older ones have the first call on a limit."""
    spec, offer = claim.spec, books.offer(claim.spec)
    if offer is None or spec.node_class not in terms.node_classes:
        return f"The pool {spec.pool} buys no {spec.instance_type} from {spec.node_class}."
    cost = Fraction(spec.cost_per_hour)
    if cost != Fraction(offer.cost_per_hour):
        return f"Its costPerHour must be the offer's, {offer.cost_per_hour}."
    ahead = [
        other
        for other in books.of_pool(spec.pool)
        if other.metadata.name != claim.metadata.name
        and (other.status.phase is not Phase.PENDING or _turn(other) < _turn(claim))
    ]
    limits = limits_of(terms, ahead, view.node_claims.objects)
    if not limits.more_nodes:
        return f"The pool {spec.pool} is at its maximum of nodes."
    if float(cost) > limits.more_cost:
        return f"It would take the pool {spec.pool} over its hourly budget."
    return ""


def offer_of(claim: GpuNodeClaim, books: Books, view: View) -> Offer | None:
    """What its node should be, for a claim whose pool exists."""
    return _offer(claim.spec, books, view, _daemons(view))


def _turn(claim: GpuNodeClaim) -> tuple[str, str]:
    return claim.metadata.creation_timestamp or "", claim.metadata.name


def _daemons(view: View) -> list[Pod]:
    return [daemon_set.pod() for daemon_set in view.daemon_sets.objects.values()]


def _is_coming(claim: GpuNodeClaim, terms: Provisioning, view: View, now: float) -> bool:
    """A new node counts until its first grant: the allocator may not have seen it yet, and if the
    node is less than its offer says, another like it would help nobody."""
    if claim.status.phase is not Phase.READY:
        return standing.stays(claim)
    node = claim.status.node_name
    is_unused = not (claim.status.used or view.holders_on(node))
    return (
        is_unused and standing.is_new(claim, terms, now) and standing.is_sound(view.machine(node))
    )


def _on_sale(books: Books, pool: str, terms: Provisioning, notes: list[str]) -> list[ClaimSpec]:
    specs = []
    for name in dict.fromkeys(terms.node_classes):
        node_class = books.classes.objects.get(name)
        if node_class is None:
            notes.append(f"The GPUNodeClass {name} of the pool {pool} does not exist.")
            continue
        barred = {
            claim.spec.instance_type: claim
            for claim in books.claims.objects.values()
            if claim.spec.node_class == name
            and standing.bars_its_offer(claim, node_class)
            and standing.bar_applies_to(claim, pool)
        }
        for offer in node_class.spec.offers:
            if failed := barred.get(offer.instance_type):
                notes.append(
                    f"{offer.instance_type} is ruled out by the GPUNodeClaim "
                    f"{failed.metadata.name}: {failed.ready.message}"
                )
            else:
                specs.append(ClaimSpec(pool, name, offer.instance_type, offer.cost_per_hour))
    return specs


def _offer(spec: ClaimSpec, books: Books, view: View, daemons: list[Pod]) -> Offer | None:
    node_class = books.classes.objects.get(spec.node_class)
    offer = node_class.offer(spec.instance_type) if node_class else None
    if node_class is None or offer is None:
        return None
    key = f"{spec.pool}/{spec.node_class}/{spec.instance_type}"
    labels = expected_labels(books.pools.objects[spec.pool], node_class, spec.instance_type)
    metadata = ObjectMeta(name=key, labels=labels)
    taints = tuple(Taint(t.key, t.effect, t.value) for t in node_class.spec.taints)
    amounts = {"cpu": f"{thousandths(offer.cpu)}m", "memory": f"{whole_mib(offer.memory)}Mi"}
    disk = _AMPLE_DISK if offer.ephemeral_storage is None else offer.ephemeral_storage
    amounts["ephemeral-storage"] = f"{whole_mib(disk)}Mi"
    cards = (
        CardSpec(f"{key}/{index}", index, offer.gpu_model, offer.vram_mib)
        for index in range(offer.gpu_count)
    )
    machine = machine_of(
        Node(metadata=metadata, spec=NodeSpec(taints=taints), status=NodeStatus(amounts)),
        GpuNode(metadata=metadata, spec=GpuNodeSpec(tuple(cards))),
        view.models,
        view.pools.terms_for(labels),
        {},
        has_dra_driver=False,
        dra_claim="",
    )
    holders = tuple(pod_holder(pod, key) for pod in _daemons_on(machine, daemons))
    return Offer(key, machine, holders, float(offer.cost_per_hour))


def _daemons_on(machine: Machine, daemons: list[Pod]) -> list[Pod]:
    alone = Fleet()
    alone.set_machine(machine.name, machine)

    def lands(pod: Pod) -> bool:
        spec = pod.spec
        demand = Demand(
            node_selector=tuple(sorted((spec.node_selector or {}).items())),
            node_affinity=spec.affinity.node_affinity if spec.affinity else None,
            tolerations=spec.tolerations,
        )
        return bool(fitting_nodes(alone, demand, MACHINE_RULES).any())

    return list(filter(lands, daemons))

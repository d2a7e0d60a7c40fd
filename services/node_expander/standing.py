"""What the claims mean for the next decision: which count, and which offers they rule out."""

from collections.abc import Container, Iterable
from datetime import datetime

from gpuweave.services.node_expander.claims import Why
from gpuweave.shared.api.provisioning import (
    GpuNodeClaim,
    GpuNodeClass,
    Phase,
    Provisioning,
    seconds_of,
)
from gpuweave.shared.placement.machine import Machine

ON_ITS_WAY = (Phase.PENDING, Phase.LAUNCHING)
_STARTUP_TAINTS = (
    "karpenter.sh/unregistered",
    "node.kubernetes.io/not-ready",
    "node.cloudprovider.kubernetes.io/uninitialized",
)


def seconds_at(time: str | None) -> float:
    return datetime.fromisoformat(time).timestamp() if time else 0.0


def terms_of(provisioning: Provisioning | None) -> Provisioning:
    """A pool that is gone, or buys no more, keeps nothing and has the usual time limits."""
    return provisioning or Provisioning(node_classes=(), max_nodes=0)


def has_cards(machine: Machine | None) -> bool:
    return bool(machine and not machine.other_owner and any(c.healthy for c in machine.cards))


def has_started(machine: Machine | None) -> bool:
    return bool(
        machine and machine.ready and not any(t.key in _STARTUP_TAINTS for t in machine.taints)
    )


def is_sound(machine: Machine | None) -> bool:
    """Whether all that was bought can be granted."""
    if machine is None or machine.cordoned or not machine.ready:
        return False
    return has_cards(machine) and all(card.healthy for card in machine.cards)


def stays(claim: GpuNodeClaim) -> bool:
    """Whether it counts towards its pool's minimum."""
    is_live = claim.status.phase in (*ON_ITS_WAY, Phase.READY)
    return is_live and not claim.metadata.deletion_timestamp


def is_new(claim: GpuNodeClaim, terms: Provisioning, now: float) -> bool:
    """For a ready claim: whether nodes that were bought with it may still be arriving."""
    ends = seconds_at(claim.ready.last_transition_time) + seconds_of(terms.arrival_timeout)
    return now < ends and stays(claim)


def costing(claims: Iterable[GpuNodeClaim], node_claims: Container[str]) -> list[GpuNodeClaim]:
    """Those that count towards the maximum and the budget: all that may have a machine."""
    return [
        c for c in claims if c.status.phase is not Phase.FAILED or c.metadata.name in node_claims
    ]


def bars_its_offer(claim: GpuNodeClaim, node_class: GpuNodeClass | None) -> bool:
    """A change to the class may have mended the cause, so it lifts the bar."""
    return (
        claim.status.phase is Phase.FAILED
        and claim.ready.reason != Why.REFUSED
        and node_class is not None
        and claim.status.class_generation == node_class.metadata.generation
        and seconds_at(node_class.metadata.creation_timestamp)
        <= seconds_at(claim.metadata.creation_timestamp)
    )


def bar_applies_to(claim: GpuNodeClaim, pool: str) -> bool:
    """A NodeClaim carries its pool's labels, so a failed launch may be that pool's fault alone."""
    return claim.ready.reason != Why.LAUNCH_FAILED or claim.spec.pool == pool


def bar_ends_by_itself(claim: GpuNodeClaim) -> bool:
    """A cloud runs out of machines for a while. A wrong image or a wrong offer stays so."""
    return claim.ready.reason not in (Why.NO_CARDS, Why.TOO_SMALL)

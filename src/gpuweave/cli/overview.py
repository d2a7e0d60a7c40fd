"""Every card with its holders, and every pod that waits: what `top` and `demo` show."""

from collections import defaultdict

from msgspec import field

from gpuweave.cli.output import table
from gpuweave.shared.api import names
from gpuweave.shared.api.bus import Answer
from gpuweave.shared.api.gpu_messages import HolderKind
from gpuweave.shared.kube.cluster import Cluster
from gpuweave.shared.placement.machine import Card, Machine
from gpuweave.shared.placement.node_state import NodeState

_BAR_WIDTH = 10


class CardHolder(Answer, frozen=True):
    kind: HolderKind
    namespace: str
    name: str
    vram_mib: int = field(name="vramMiB")
    compute_milli: int


class CardRow(Answer, frozen=True):
    node: str
    index: int
    uuid: str
    model: str
    vram_mib: int = field(name="vramMiB")
    granted_vram_mib: int = field(name="grantedVramMiB")
    granted_compute_milli: int
    unavailable: str
    """Why the card gets no new grant. Empty if it can."""
    holders: list[CardHolder]


class WaitingPod(Answer, frozen=True):
    namespace: str
    name: str
    reason: str
    message: str


class Overview(Answer, frozen=True):
    cards: list[CardRow]
    waiting: list[WaitingPod]


def overview_of(cluster: Cluster, namespace: str | None = None) -> Overview:
    """With `namespace`, only its waiting pods and the cards on which it holds something."""
    machines = sorted(cluster.fleet.machines(), key=lambda pair: pair[0].name)
    cards = [row for node, machine in machines for row in _card_rows(node, machine)]
    waiting = []
    for _, pod in sorted(cluster.pods.objects.items()):
        metadata = pod.metadata
        ours = pod.spec.scheduler_name == names.SCHEDULER
        if ours and pod.waits and namespace in (None, metadata.namespace):
            why = pod.status.condition("PodScheduled")
            reason, message = (why.reason, why.message) if why else ("", "Not decided yet.")
            waiting.append(WaitingPod(metadata.namespace, metadata.name, reason, message))
    if namespace is not None:
        cards = [row for row in cards if any(h.namespace == namespace for h in row.holders)]
    return Overview(cards, waiting)


def _card_rows(node: NodeState, machine: Machine) -> list[CardRow]:
    holders = defaultdict(list)
    granted = defaultdict(list)
    for holder in sorted(node.holders.values(), key=lambda h: (h.namespace, h.name)):
        for part in node.own_slices(holder):
            granted[part.uuid].append(part)
        for part in holder.slices:
            holders[part.uuid].append(
                CardHolder(
                    holder.kind,
                    holder.namespace,
                    holder.name,
                    part.vram_mib,
                    part.compute_milli,
                )
            )
    trouble = "not ready" if not machine.ready else "cordoned" if machine.cordoned else ""
    return [
        CardRow(
            node=node.name,
            index=card.index,
            uuid=card.uuid,
            model=card.kind.model,
            vram_mib=card.kind.vram_mib,
            granted_vram_mib=sum(part.vram_mib for part in granted[card.uuid]),
            granted_compute_milli=sum(part.compute_milli for part in granted[card.uuid]),
            unavailable=(trouble or node.other_owner) if card.healthy else _fault(card),
            holders=holders[card.uuid],
        )
        for card in machine.cards
    ]


def _fault(card: Card) -> str:
    return f"also listed by {card.twin}" if card.twin else "unhealthy"


def render(overview: Overview) -> str:
    cards = overview.cards
    granted, total = sum(c.granted_vram_mib for c in cards), sum(c.vram_mib for c in cards)
    parts = ["No cards to show."]
    if cards:
        parts = [
            table(
                ("NODE", "CARD", "MODEL", "MEMORY", "MIB", "COMPUTE", "HOLDERS"), map(_cells, cards)
            ),
            f"{sum(bool(c.holders) for c in cards)} of {len(cards)} cards in use, "
            f"{granted / total:.0%} of their memory granted.",
        ]
    if overview.waiting:
        rows = [(f"{pod.namespace}/{pod.name}", pod.message) for pod in overview.waiting]
        parts.append(table(("WAITING", "WHY"), rows))
    return "\n\n".join(parts)


def _cells(card: CardRow) -> tuple[str, ...]:
    filled = min(_BAR_WIDTH, -(-card.granted_vram_mib * _BAR_WIDTH // card.vram_mib))
    holders = ", ".join(
        f"{'' if h.kind == 'pod' else h.kind + ' '}{h.namespace}/{h.name} ({h.vram_mib})"
        for h in card.holders
    )
    return (
        card.node,
        str(card.index),
        card.model,
        ("#" * filled).ljust(_BAR_WIDTH, "."),
        f"{card.granted_vram_mib}/{card.vram_mib}",
        f"{card.granted_compute_milli / 10:g}%",
        f"[{card.unavailable}] {holders}" if card.unavailable else holders or "-",
    )

"""No grant takes a card past its capacity, or a card that is not gpuweave's to give."""

from collections import defaultdict
from collections.abc import Sequence

from benchmarks.faults.checker.asks import WHOLE, Ask
from benchmarks.faults.checker.holders import Holding
from benchmarks.faults.checker.lag import Timeline
from benchmarks.faults.checker.objects import Card, GpuNodeObject, NodeObject, Slice
from benchmarks.faults.checker.verdict import Promise, Verdict

_NATIVE = ("nvidia.com/gpu", "nvidia.com/gpu.shared")


class Load:
    """What is held on one card."""

    def __init__(self) -> None:
        self.vram = 0
        self.compute = 0
        self.holders: dict[Holding, Slice] = {}

    @property
    def held_whole(self) -> bool:
        return self.compute >= WHOLE and any(s.compute >= WHOLE for s in self.holders.values())

    def room_for(self, part: Slice, card: Card) -> int:
        """How many such slices the card could still take."""
        if self.held_whole or (part.compute == WHOLE and self.holders):
            return 0
        by_memory = (card.vram - self.vram) // part.vram
        by_compute = (WHOLE - self.compute) // part.compute if part.compute else by_memory
        return max(0, min(by_memory, by_compute))


def why_closed(node: NodeObject | None) -> str:
    """Empty if the node's cards may be granted."""
    if node is None:
        return "does not exist"
    if node.metadata.labels.get("gpuweave.io/managed", "true") != "true":
        return "is not managed by gpuweave"
    for resource, amount in node.status.allocatable.items():
        if (resource in _NATIVE or resource.startswith("nvidia.com/mig-")) and amount != "0":
            return f"advertises {amount} {resource}"
    return "is cordoned" if node.spec.unschedulable else ""


class Cards:
    def __init__(self, verdict: Verdict) -> None:
        self.nodes: dict[str, NodeObject] = {}
        self.inventories: dict[str, Timeline[dict[str, Card]]] = defaultdict(lambda: Timeline({}))
        self.loads: dict[tuple[str, str], Load] = defaultdict(Load)
        self._closed: dict[str, Timeline[str]] = defaultdict(lambda: Timeline(why_closed(None)))
        self._verdict = verdict

    def node_changed(self, name: str, node: NodeObject | None) -> None:
        self._closed[name].change(self._verdict.revision, why_closed(node))
        if node is None:
            del self.nodes[name]
            self._verdict.saw("nodes deleted")
        else:
            self.nodes[name] = node

    def inventory_changed(self, name: str, node: GpuNodeObject | None) -> None:
        cards = {card.uuid: card for card in node.spec.gpus} if node else {}
        self.inventories[name].change(self._verdict.revision, cards)

    def take(
        self, who: str, namespace: str, node: str, grant: Sequence[Slice], horizon: int
    ) -> Holding:
        broke = self._verdict.broke
        closed = self._closed[node]
        if all(closed.since(horizon)):
            broke(Promise.OWNER, f"{who} got cards on {node}, which {closed.now}")
        holding = Holding(who, namespace, node, [])
        for part in grant:
            card = self._card(node, part.uuid, horizon)
            if card is None:
                broke(Promise.GRANT, f"{who} got {part.uuid}, which is no healthy card of {node}")
            elif holding in self.loads[node, part.uuid].holders:
                broke(Promise.GRANT, f"{who} got {part.uuid} twice")
            else:
                holding.parts.append((part, card))
                self._load(holding, part, card)
        return holding

    def release(self, holding: Holding) -> None:
        for part, _ in holding.parts:
            load = self.loads[holding.node, part.uuid]
            load.vram -= part.vram
            load.compute -= part.compute
            del load.holders[holding]

    def compare(self, holding: Holding, granted: int, ask: Ask) -> None:
        who, broke = holding.who, self._verdict.broke
        if granted != ask.cards:
            broke(Promise.GRANT, f"{who} asked for {ask.cards} cards and got {granted}")
        if len(models := {card.model for _, card in holding.parts}) > 1:
            broke(Promise.GRANT, f"{who} got cards of several models: {', '.join(sorted(models))}")
        for part, card in holding.parts:
            if part != (due := ask.on(card)):
                sentence = (
                    f"{who} asked for {_amounts(due)} of {card.uuid} and got {_amounts(part)}"
                )
                broke(Promise.GRANT, sentence)

    def _card(self, node: str, uuid: str, horizon: int) -> Card | None:
        for cards in self.inventories[node].since(horizon):
            if (card := cards.get(uuid)) and card.healthy:
                return card
        return None

    def _load(self, holding: Holding, part: Slice, card: Card) -> None:
        load = self.loads[holding.node, card.uuid]
        load.vram += part.vram
        load.compute += part.compute
        load.holders[holding] = part
        shared = len(load.holders) > 1
        if load.vram > card.vram or load.compute > WHOLE or (shared and load.held_whole):
            holders = "; ".join(f"{h.who} {_amounts(s)}" for h, s in load.holders.items())
            self._verdict.broke(
                Promise.CAPACITY,
                f"{holding.who} takes {card.uuid} of {holding.node} to {load.vram} of {card.vram} "
                f"MiB and {load.compute} of {WHOLE} thousandths. It is held by: {holders}",
            )
        elif not shared:
            if load.held_whole:
                self._verdict.saw("whole cards granted")
        elif load.room_for(part, card):
            self._verdict.saw("slices that shared a card and left room")
        else:
            self._verdict.saw("slices that filled a shared card")


def _amounts(part: Slice) -> str:
    return f"{part.vram} MiB and {part.compute} thousandths"

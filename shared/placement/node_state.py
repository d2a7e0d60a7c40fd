"""One node and its holders. Totals are derived from them on each change, never counted."""

from collections.abc import Iterable, Sequence

from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.node import plugin_resource
from gpuweave.shared.api.request import WHOLE_CARD
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import CardKind, Machine
from gpuweave.shared.placement.needs import Need, footprint


class NodeState:
    """One node. `machine` is None while it has holders but no Node object."""

    def __init__(self, name: str, row: int) -> None:
        self.name = name
        self.row = row
        self.machine: Machine | None = None
        self.holders: dict[str, Holder] = {}
        self.closed = False
        self.used: dict[str, int] = {}
        self.vram_room: list[int] = []
        """Like `compute_room`: what is free while the node is empty."""
        self.compute_room: list[int] = []
        self.free_vram: list[int] = []
        """By the card's position in `machine.cards`. Negative on an overfilled card."""
        self.free_compute: list[int] = []
        self.egpu_room: dict[tuple[str, str], tuple[int, int]] = {}
        """By EGPU and card UUID: the memory and compute that its pods have not drawn."""
        self.overdrawn: dict[str, list[Slice]] = {}
        """By the id of each pod that draws: what no EGPU covers."""
        self.other_owner = ""
        """Why the cards are not ours to grant, if they are not."""
        self.last_kinds: dict[str, CardKind] = {}
        """By UUID: the kind of each card that was held when the node ceased to list it."""
        self._positions: dict[str, int] = {}
        self._machines_owner = ""

    def set_machine(self, machine: Machine | None) -> None:
        cards = machine.cards if machine else ()
        before = {c.uuid: c.kind for c in self.machine.cards} if self.machine else {}
        unlisted = {part.uuid for holder in self.holders.values() for part in holder.slices}
        unlisted.difference_update(card.uuid for card in cards)
        self.last_kinds = {u: k for u, k in (self.last_kinds | before).items() if u in unlisted}
        self.machine = machine
        self.vram_room = [card.kind.vram_room for card in cards]
        self.compute_room = [card.kind.compute_room for card in cards]
        self._positions = {card.uuid: position for position, card in enumerate(cards)}
        self._machines_owner = machine.other_owner if machine else ""

    def derive(self) -> None:
        self.free_vram, self.free_compute = self.vram_room.copy(), self.compute_room.copy()
        self.egpu_room, self.overdrawn = {}, {}
        used: dict[str, int] = {}
        other_owner = ""
        drawers = []
        taken: list[tuple[Holder, Sequence[Slice]]] = []
        for holder in self.holders.values():
            for name, amount in holder.resources.items():
                used[name] = used[name] + amount if name in used else amount
            if holder.drawn_from:
                drawers.append(holder)
                continue
            taken.append((holder, holder.slices))
            for part in holder.slices if holder.egpu else ():
                self.egpu_room[holder.id, part.uuid] = part.vram_mib, part.compute_milli
            if holder.grant_unreadable:
                other_owner = f"the grant of pod {holder.namespace}/{holder.name} cannot be read"
        self._take(taken + [(holder, self._draw(holder)) for holder in drawers])
        if resource := plugin_resource(used):
            other_owner = f"a pod holds a card as {resource}"
        self.used = used
        self.other_owner = self._machines_owner or other_owner

    def own_slices(self, holder: Holder) -> Sequence[Slice]:
        """What the holder takes from the cards themselves, and not from an EGPU."""
        return self.overdrawn.get(holder.id, holder.slices)

    def footprint(self, holder: Holder, part: Slice) -> tuple[int, int]:
        """The memory and compute that a slice takes of its card's room."""
        if part.compute_milli == WHOLE_CARD and self.machine and part.uuid in self._positions:
            kind = self.machine.cards[self._positions[part.uuid]].kind
            return footprint(Need(part.vram_mib, WHOLE_CARD), kind, holder.exclusive)
        return part.vram_mib, part.compute_milli

    def _take(self, taken: Iterable[tuple[Holder, Sequence[Slice]]]) -> None:
        positions, vram, compute = self._positions, self.free_vram, self.free_compute
        for holder, slices in taken:
            for part in slices:
                if part.uuid in positions:
                    position = positions[part.uuid]
                    vram_taken, compute_taken = self.footprint(holder, part)
                    vram[position] -= vram_taken
                    compute[position] -= compute_taken

    def _draw(self, holder: Holder) -> list[Slice]:
        """What its EGPU does not cover, as when that has been deleted, comes from the card."""
        overdrawn = self.overdrawn[holder.id] = []
        for part in holder.slices:
            key = holder.drawn_from, part.uuid
            vram_left, compute_left = self.egpu_room.get(key, (0, 0))
            vram_left, compute_left = vram_left - part.vram_mib, compute_left - part.compute_milli
            self.egpu_room[key] = max(vram_left, 0), max(compute_left, 0)
            if min(vram_left, compute_left) < 0:
                overdrawn.append(Slice(part.uuid, max(-vram_left, 0), max(-compute_left, 0)))
        return overdrawn

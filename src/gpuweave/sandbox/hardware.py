"""A simulated node's cards, as an annotation on its Node. Editing it changes the hardware."""

from typing import Annotated

import msgspec
from msgspec import Meta, field

from gpuweave.shared.api.gpu_node import MAX_CARDS, MAX_VRAM_MIB
from gpuweave.shared.api.meta import Record
from gpuweave.shared.api.node import NODES
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.placement.machine import Machine

CARDS_ANNOTATION = "sandbox.gpuweave.io/cards"


class SimulatedProcess(Record, frozen=True, forbid_unknown_fields=True):
    pid: int
    vram_mib: Annotated[int, Meta(ge=0, le=MAX_VRAM_MIB)] = field(name="vramMiB")
    pod_uid: str = ""
    busy_percent: Annotated[int, Meta(ge=0, le=100)] = 0


class SimulatedCard(Record, frozen=True, forbid_unknown_fields=True):
    """Its index is its place in the list."""

    uuid: str
    model: str
    vram_mib: Annotated[int, Meta(ge=1, le=MAX_VRAM_MIB)] = field(name="vramMiB")
    link: int | str | None = None
    numa: Annotated[int, Meta(ge=0, le=255)] | None = None
    mig: bool = False
    lost: bool = False
    """It has fallen off the bus."""
    xids: tuple[int, ...] = ()
    """Each number that is appended is raised once."""
    processes: tuple[SimulatedProcess, ...] = ()


Cards = tuple[SimulatedCard, ...]


def cards_of(machine: Machine) -> Cards:
    return tuple(
        SimulatedCard(card.uuid, card.kind.model, card.kind.vram_mib, card.link, card.numa)
        for card in machine.cards
    )


def encode_cards(cards: Cards) -> dict[str, str]:
    return {CARDS_ANNOTATION: msgspec.json.encode(cards).decode()}


def decode_cards(text: str) -> Cards:
    """Raises ValueError."""
    cards: Cards = msgspec.json.decode(text, type=Annotated[Cards, Meta(max_length=MAX_CARDS)])
    return cards


async def set_cards(kube: Kube, node: str, cards: Cards) -> None:
    await kube.patch(NODES.path(name=node), {"metadata": {"annotations": encode_cards(cards)}})

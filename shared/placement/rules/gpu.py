"""Enough cards of one model, each with room for the request."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.request import WHOLE_CARD, CardFilter, GpuRequest
from gpuweave.shared.placement.cards import (
    NEVER,
    cards_with_room,
    enough_of_one_model,
    needs_by_kind,
    usable,
)
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.fleet import Fleet, Floats, Ints, Mask
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.needs import Need, may_use, room_on, wants_model
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.rules.check import Check, Shortfall


def pre_filter(fleet: Fleet, demand: Demand) -> Check | None:
    return None if demand.gpu is None or demand.draws else _Cards(fleet, demand.gpu)


def large_enough(fleet: Fleet, request: GpuRequest) -> Mask:
    """The nodes whose cards would serve the request if they were empty."""
    vram, compute = needs_by_kind(fleet, request)
    sizes = np.array(
        [(kind.vram_room, kind.compute_room) if kind else (0, 0) for kind in fleet.kinds]
    )
    serves = (vram <= sizes[:, 0]) & (compute <= sizes[:, 1])
    return enough_of_one_model(
        fleet, usable(fleet, request, serves.take(fleet.card_kind)), request.count
    )


class _Cards(NamedTuple):
    fleet: Fleet
    request: GpuRequest

    def passes(self) -> Mask:
        return self._enough(cards_with_room(self.fleet, self.request))

    def shortfalls(self) -> Iterable[Shortfall]:
        """Each node gets the first cause that applies, from the coarsest to the finest."""
        fleet, request = self
        kinds = fleet.card_kind
        vram, compute = needs_by_kind(fleet, request)
        wanted = np.array([bool(kind and wants_model(request, kind)) for kind in fleet.kinds])
        named = usable(fleet, request, wanted[kinds])
        serves = named & (vram < NEVER)[kinds]
        has_healthy = fleet.by_machine("cards", lambda m: any(card.healthy for card in m.cards))
        too_small = ~large_enough(fleet, request)
        left = fleet.present.copy()

        def stage(
            cause: Cause,
            phrase: str,
            passed: Mask,
            describe: Callable[[GpuRequest, NodeState, Machine], Miss],
            gap: Floats | None = None,
        ) -> Shortfall:
            failed = left & ~passed
            left[failed] = False
            return Shortfall(
                cause,
                phrase,
                failed if gap is None else failed * gap,
                failed if gap is None else failed & too_small,
                lambda node, machine: describe(request, node, machine),
            )

        yield stage(Cause.NO_CARDS, "without a healthy card", has_healthy, _no_cards)
        yield stage(Cause.OTHER_OWNER, "not ours to share", _some(kinds > 0), _other_owner)
        yield stage(Cause.GPU_MODEL, "of another GPU model", _some(wanted[kinds]), _other_model)
        yield stage(Cause.GPU_MODEL, "without the named cards", _some(named), _not_named)
        yield stage(Cause.UNKNOWN_TFLOPS, "of unknown TFLOPS", _some(serves), _unknown_tflops)
        yield stage(Cause.GPU_COUNT, "with too few cards", self._enough(serves), _too_few)
        yield stage(
            Cause.GPU_MEMORY,
            "short of GPU memory",
            self._enough(serves & (fleet.card_vram >= vram[kinds])),
            _short_of_memory,
            self._gap(fleet.card_vram, vram[kinds]),
        )
        yield stage(
            Cause.GPU_COMPUTE,
            "short of GPU compute",
            self.passes(),
            _short_of_compute,
            self._gap(fleet.card_compute, compute[kinds]),
        )

    def _enough(self, cards: Mask) -> Mask:
        return enough_of_one_model(self.fleet, cards, self.request.count)

    def _gap(self, free: Ints, need: Ints) -> Floats:
        """The missing part of the request, on each node's best cards. Never quite 0."""
        missing = np.sort(np.clip(1 - free / np.maximum(need, 1), 0, 1), axis=0)
        gap: Floats = missing[: self.request.count].sum(axis=0) / self.request.count
        return np.maximum(gap, 1e-9)


def _some(cards: Mask) -> Mask:
    return np.asarray(cards.any(axis=0))


def _models(machine: Machine) -> str:
    return ", ".join(sorted({card.kind.model for card in machine.cards if card.healthy}))


def _no_cards(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    if twin := next((card for card in machine.cards if card.twin), None):
        message = f"the GPUNode {twin.twin} also lists {twin.uuid}"
        return Miss(cause=Cause.NO_CARDS, message=message, fix="list each card on one node only")
    if machine.cards:
        return Miss(cause=Cause.NO_CARDS, message="no card is healthy", fix="repair the cards")
    return Miss(cause=Cause.NO_CARDS, message="no GPUNode lists a card", fix="use a GPU node")


def _other_owner(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    fix = "run `gpuweave node adopt` on it, and let its other holders end"
    if node.other_owner == machine.agent_trouble:
        fix = "check the node's agent and its driver"
    elif any(holder.grant_unreadable for holder in node.holders.values()):
        fix = "delete the pod whose grant cannot be read, or let it end"
    return Miss(cause=Cause.OTHER_OWNER, message=node.other_owner, fix=fix)


def _other_model(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    only = request.only or CardFilter()
    wanted = " or ".join((*request.models, *only.exact_models, *only.model_parts)) or "any model"
    but = f" but not {' or '.join(only.not_model_parts)}" if only.not_model_parts else ""
    message = f"requested {wanted}{but}, the node has {_models(machine)}"
    return Miss(cause=Cause.GPU_MODEL, message=message, fix="add the node's model to gpu-model")


def _not_named(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    message = "the pod's list of UUIDs or indices allows none of the node's cards"
    return Miss(cause=Cause.GPU_MODEL, message=message, fix="widen the list")


def _unknown_tflops(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    return Miss(
        cause=Cause.UNKNOWN_TFLOPS,
        message=f"the TFLOPS of {_models(machine)} are not known",
        fix="add the model to the chart's cardModels, or ask for a share or memory",
    )


def _serving(request: GpuRequest, machine: Machine) -> list[list[tuple[int, Need]]]:
    """The cards that could serve the request, with its need on each, by model."""
    by_model: dict[str, list[tuple[int, Need]]] = {}
    for position, card in enumerate(machine.cards):
        if may_use(request, card) and (need := room_on(request, card.kind)):
            by_model.setdefault(card.kind.model, []).append((position, need))
    return list(by_model.values())


def _too_few(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    most = max(map(len, _serving(request, machine)))
    return Miss(
        cause=Cause.GPU_COUNT,
        message=f"requested {request.count} cards of one model, the node has {most}",
        fix=f"set gpu-count to at most {most}",
        requested=request.count,
        capacity=most,
        unit="cards",
    )


def _deciding_card(
    request: GpuRequest, machine: Machine, lack: Callable[[int, Need], int]
) -> tuple[int, Need]:
    """The last of the `count` cards that come nearest: once it has room, the request fits."""
    return min(
        (
            sorted(cards, key=lambda card: lack(*card))[request.count - 1]
            for cards in _serving(request, machine)
            if len(cards) >= request.count
        ),
        key=lambda card: lack(*card),
    )


def _short_of_memory(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    free = node.free_vram
    at, need = _deciding_card(request, machine, lambda at, need: need.vram_mib - free[at])
    card = machine.cards[at]
    figures = _figures(need.vram_mib, free[at], card.kind.vram_mib, card.kind.vram_room)
    return _short(Cause.GPU_MEMORY, "GPU memory", "MiB", request.count, card.index, *figures)


def _short_of_compute(request: GpuRequest, node: NodeState, machine: Machine) -> Miss:
    def lack(at: int, need: Need) -> int:
        if need.vram_mib > node.free_vram[at]:
            return NEVER
        return need.compute_milli - node.free_compute[at]

    at, need = _deciding_card(request, machine, lack)
    figures = _figures(
        need.compute_milli, node.free_compute[at], WHOLE_CARD, machine.cards[at].kind.compute_room
    )
    index = machine.cards[at].index
    return _short(Cause.GPU_COMPUTE, "GPU compute", "thousandths", request.count, index, *figures)


def _figures(footprint: int, free: int, size: int, room: int) -> tuple[int, int, int]:
    """Needed, free and capacity. A request larger than the card is set against the card itself."""
    if footprint > room:
        return footprint - (room - size), size - min(room - free, size), size
    return footprint, free, room


def _short(
    cause: Cause, what: str, unit: str, count: int, card: int, need: int, free: int, capacity: int
) -> Miss:
    each = f" on each of {count} cards" if count > 1 else ""
    fixes = []
    if need <= capacity:
        fixes.append(
            f"free {need - free} {unit} on card {card}"
            if count == 1
            else f"free up to {need - free} {unit}{each}"
        )
    if free > 0:
        fixes.append(f"ask for at most {free} {unit}")
    return Miss(
        cause=cause,
        message=(
            f"{what}: requested {need} {unit}{each}, "
            f"used {capacity - free} of {capacity} {unit} on card {card}"
        ),
        fix=", or ".join(fixes) or "use a larger card",
        requested=need,
        used=capacity - free,
        capacity=capacity,
        unit=unit,
    )

"""What a request takes from one card."""

from functools import lru_cache
from typing import NamedTuple

from gpuweave.shared.api.card_models import model_matches
from gpuweave.shared.api.request import WHOLE_CARD, GpuRequest
from gpuweave.shared.placement.machine import Card, CardKind


class Need(NamedTuple):
    vram_mib: int
    compute_milli: int


class BarredRequest(GpuRequest, frozen=True, cache_hash=True):
    """A request that a quota keeps off some kinds of card, on which it would come to too much."""

    barred: frozenset[CardKind] = frozenset()


def models_allow(models: tuple[str, ...], model: str) -> bool:
    return not models or any(model_matches(name, model) for name in models)


def wants_model(request: GpuRequest, kind: CardKind) -> bool:
    if only := request.only:
        model = kind.model.casefold()
        if (
            (only.exact_models and kind.model not in only.exact_models)
            or (only.model_parts and not any(p.casefold() in model for p in only.model_parts))
            or any(part.casefold() in model for part in only.not_model_parts)
        ):
            return False
    return models_allow(request.models, kind.model)


def names_cards(request: GpuRequest) -> bool:
    only = request.only
    return only is not None and bool(only.uuids or only.not_uuids or only.indices)


def may_use(request: GpuRequest, card: Card) -> bool:
    """As far as the card itself goes, apart from its kind."""
    only = request.only
    return card.healthy and (
        only is None
        or (
            (not only.uuids or card.uuid in only.uuids)
            and card.uuid not in only.not_uuids
            and (not only.indices or card.index in only.indices)
        )
    )


def compute_milli(gflops: int, kind: CardKind) -> int:
    return -(-gflops * WHOLE_CARD // kind.gflops)


@lru_cache(maxsize=16384)
def need_on(request: GpuRequest, kind: CardKind) -> Need | None:
    """Shares round down, absolute amounts round up, and nothing positive becomes zero.

    None if this kind of card cannot serve the request whatever its size.
    """
    if not wants_model(request, kind) or (request.gflops and not kind.gflops):
        return None
    if isinstance(request, BarredRequest) and kind in request.barred:
        return None
    by_gflops = compute_milli(request.gflops, kind) if request.gflops else 0
    compute = max(request.share_milli, request.compute_milli, by_gflops)
    fraction = max(request.share_milli, request.vram_milli)
    if not (fraction or request.vram_mib):
        fraction = compute
    return Need(max(1, request.vram_mib, kind.vram_mib * fraction // WHOLE_CARD), compute)


@lru_cache(maxsize=4096)
def footprint(need: Need, kind: CardKind, exclusive: bool = False) -> Need:
    """What a grant takes of a card's room, which oversubscription makes larger than the card.

    A whole card takes all the room, even if the driver later reports more memory. A grant that is
    larger than the card itself takes more room than there is.
    """
    vram, compute = need
    is_whole = compute == WHOLE_CARD and (exclusive or vram == kind.vram_mib)
    if vram > kind.vram_mib:
        vram += kind.vram_room - kind.vram_mib
    if compute > WHOLE_CARD:
        compute += kind.compute_room - WHOLE_CARD
    return Need(max(vram, kind.vram_room), kind.compute_room) if is_whole else Need(vram, compute)


@lru_cache(maxsize=16384)
def room_on(request: GpuRequest, kind: CardKind) -> Need | None:
    """The footprint of `need_on`."""
    need = need_on(request, kind)
    return need and footprint(need, kind)

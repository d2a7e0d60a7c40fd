"""The normal form of a GPU request, as admission stores it on the pod."""

from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta, field

from gpuweave.shared.api.gpu_node import MAX_CARDS, MAX_TFLOPS, MAX_VRAM_MIB
from gpuweave.shared.api.meta import Record

WHOLE_CARD = 1000
MAX_GRANTS = 16

_Gflops = Annotated[int, Meta(ge=0, le=MAX_TFLOPS * 1000)]
_Milli = Annotated[int, Meta(ge=0, le=WHOLE_CARD)]


class CardFilter(Record, frozen=True, forbid_unknown_fields=True):
    """Other systems' ways of naming cards. Every field that is set must hold."""

    exact_models: tuple[str, ...] = ()
    model_parts: tuple[str, ...] = ()
    """Substrings of the model, in any case."""
    not_model_parts: tuple[str, ...] = ()
    uuids: tuple[str, ...] = ()
    not_uuids: tuple[str, ...] = ()
    indices: tuple[int, ...] = ()


class GpuRequest(Record, frozen=True, cache_hash=True, forbid_unknown_fields=True):
    """One grant: what its containers share of each of `count` cards.

    Where several fields speak of memory, or of compute, the largest counts. With none of memory,
    it takes the same fraction as of compute.
    """

    count: Annotated[int, Meta(ge=1, le=MAX_CARDS)] = 1
    share_milli: _Milli = 0
    """Of memory and compute both. WHOLE_CARD is exclusive."""
    vram_mib: Annotated[int, Meta(ge=0, le=MAX_VRAM_MIB)] = field(default=0, name="vramMiB")
    gflops: _Gflops = 0
    gflops_limit: _Gflops = 0
    models: tuple[str, ...] = ()
    containers: tuple[str, ...] = ()
    vram_milli: _Milli = 0
    compute_milli: _Milli = 0
    compute_limit_milli: _Milli = 0
    only: CardFilter | None = None
    egpu: str = ""
    """The EGPU to draw from. With no amount, the request takes all of it."""

    @property
    def has_amount(self) -> bool:
        memory = self.vram_mib or self.vram_milli
        return bool(self.share_milli or memory or self.gflops or self.compute_milli)

    def __post_init__(self) -> None:
        if not (self.has_amount or self.egpu):
            raise ValueError("a request needs a share, memory or compute")


Requests = tuple[GpuRequest, ...]
"""A pod's grants, on one node. Those with no container in common may share cards."""

_Stored = GpuRequest | Annotated[Requests, Meta(min_length=1, max_length=MAX_GRANTS)]
_decode = msgspec.json.Decoder(_Stored).decode


def encode_request(*requests: GpuRequest) -> str:
    return msgspec.json.encode(requests[0] if len(requests) == 1 else requests).decode()


@lru_cache(maxsize=4096)
def decode_requests(text: str) -> Requests:
    """Raises ValueError if `text` is not a stored request."""
    stored: GpuRequest | Requests = _decode(text)
    return (stored,) if isinstance(stored, GpuRequest) else stored

"""The normal form of a GPU request, as admission stores it on the pod."""

from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta, field

from gpuweave.shared.api.gpu_node import MAX_CARDS, MAX_TFLOPS, MAX_VRAM_MIB
from gpuweave.shared.api.meta import Record

WHOLE_CARD = 1000

_Gflops = Annotated[int, Meta(ge=0, le=MAX_TFLOPS * 1000)]


class GpuRequest(Record, frozen=True, cache_hash=True, forbid_unknown_fields=True):
    """What is wanted of each of `count` cards: a share, or else absolute amounts."""

    count: Annotated[int, Meta(ge=1, le=MAX_CARDS)] = 1
    share_milli: Annotated[int, Meta(ge=0, le=WHOLE_CARD)] = 0
    vram_mib: Annotated[int, Meta(ge=0, le=MAX_VRAM_MIB)] = field(default=0, name="vramMiB")
    gflops: _Gflops = 0
    gflops_limit: _Gflops = 0
    models: tuple[str, ...] = ()
    containers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.share_milli) == bool(self.vram_mib or self.gflops):
            raise ValueError("a request has either a share, or memory or compute")


def encode_request(request: GpuRequest) -> str:
    return msgspec.json.encode(request).decode()


@lru_cache(maxsize=4096)
def decode_request(text: str) -> GpuRequest:
    """Raises ValueError if `text` is not a request."""
    return msgspec.json.decode(text, type=GpuRequest)

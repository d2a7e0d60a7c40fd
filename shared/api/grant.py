"""What a holder was given, and how a pod's containers learn of it."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta, field

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import Record

VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
MEMORY_FRACTION = "GPUWEAVE_MEMORY_FRACTION"
MEMORY_LIMIT = "CUDA_DEVICE_MEMORY_LIMIT"
COMPUTE_LIMIT = "CUDA_DEVICE_SM_LIMIT"

# Admission points each of these at its annotation, and the Binding fills them all in.
GRANT_VARIABLES = (VISIBLE_DEVICES, MEMORY_FRACTION, MEMORY_LIMIT, COMPUTE_LIMIT)

# Only for a pod that has this volume, which admission adds where MPS is on.
MPS_VOLUME = "gpuweave-mps"
MPS_MEMORY_LIMIT = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"
MPS_THREAD_LIMIT = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"

_Amount = Annotated[int, Meta(ge=0, le=1 << 32)]


class Slice(Record, frozen=True):
    """Part of one card: whole MiB, and thousandths of its compute."""

    uuid: str
    vram_mib: _Amount = field(name="vramMiB")
    compute_milli: _Amount
    containers: tuple[str, ...] = ()


def encode_grant(slices: Iterable[Slice]) -> str:
    return msgspec.json.encode(tuple(slices)).decode()


def decode_grant(text: str) -> tuple[Slice, ...]:
    """Raises ValueError if `text` is not a grant."""
    return decode_json(text, tuple[Slice, ...])

"""gpu-allocator's settings."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.settings import Settings


class AllocatorSettings(Settings, frozen=True):
    cdi_prefix: Annotated[str, Meta(pattern=r"^([\w.-]+/[\w.-]+=)?\Z")] = "runtime.nvidia.com/gpu="
    """Goes before each UUID in NVIDIA_VISIBLE_DEVICES. Empty for the legacy runtime."""
    store_replicas: Annotated[int, Meta(ge=1, le=5)] = 1
    """Copies of the ledger's bucket, when we create it."""

"""gpu-allocator's settings."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.settings import Settings


class AllocatorSettings(Settings, frozen=True):
    cdi_prefix: Annotated[str, Meta(pattern=r"^([\w.-]+/[\w.-]+=)?\Z")] = "runtime.nvidia.com/gpu="
    """Goes before each UUID in NVIDIA_VISIBLE_DEVICES. Empty for the legacy runtime."""
    store_replicas: Annotated[int, Meta(ge=1, le=5)] = 1
    """Copies of the ledger's bucket, when we create it."""
    keep_room_seconds: Annotated[float, Meta(gt=0, le=3600)] = 60
    """How long room is kept for a starving pod while none of its holders leaves, at first."""
    gang_bind_seconds: Annotated[float, Meta(gt=0, le=3600)] = 30
    """How long a gang may stay half bound after a failed bind, before it is undone."""
    audit_seconds: Annotated[float, Meta(gt=0, le=86400)] = 300
    """The pause between two audits of the ledger. Each lists every pod."""

"""node-expander's settings."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.settings import Settings


class ExpanderSettings(Settings, frozen=True, kw_only=True):
    batch_seconds: Annotated[float, Meta(ge=0, le=60)] = 1.0
    """How long no further pod must begin to wait before nodes are bought."""

"""The agent's settings."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.settings import Settings


class AgentSettings(Settings, frozen=True, kw_only=True):
    node_name: str = ""
    poll_seconds: Annotated[float, Meta(ge=0.05, le=10)] = 2
    silence_seconds: Annotated[int, Meta(ge=1, le=3600)] = 40
    """How long after its last sign of life the node's cards go out of use."""
    harmless_xids: Annotated[str, Meta(pattern=r"^[0-9,\s]*$", max_length=1024)] = (
        "13,31,43,45,68,109"
    )
    """The default is those that programs cause, which NVIDIA's device plugin also ignores."""

    def is_fatal(self, xid: int) -> bool:
        return xid not in map(int, self.harmless_xids.replace(",", " ").split())

    @property
    def renew_seconds(self) -> float:
        return self.silence_seconds / 4

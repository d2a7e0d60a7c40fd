"""What the `counter.*` and `ports.*` subjects have in common: both lease numbers to holders."""

from typing import Annotated, Literal

from msgspec import Meta

from gpuweave.shared.api.bus import (
    DEFAULT_LEASE_SECONDS,
    Answer,
    Asked,
    LeaseSeconds,
    Name,
    Namespace,
)

HoldKind = Literal["pod", "admission", "claim"]
# Short and plain enough for a label selector.
TAG_PATTERN = r"^[0-9a-f]{32}\Z"
Tag = Annotated[str, Meta(pattern=TAG_PATTERN)]


class ForPod(Asked, frozen=True):
    """Marks a request as the webhook's. Its `id` is then the tag that the pod will carry."""

    name: str = ""
    """Empty while the name is still to be generated."""
    carried_tag: Tag | None = None
    """Kept in place of `id` if its hold still waits for its pod."""


class HoldRef(Asked, frozen=True):
    id: Name
    namespace: Namespace = "default"


class TakeRequest(HoldRef, frozen=True):
    lease_seconds: LeaseSeconds = DEFAULT_LEASE_SECONDS
    dry_run: bool = False
    for_pod: ForPod | None = None


class HoldItem(Answer, frozen=True):
    kind: HoldKind
    namespace: str
    id: str
    """A pod's UID, an admission's tag, or what a client chose."""
    pod: str | None
    expires_at: str | None

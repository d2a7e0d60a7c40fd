"""What every subject on the bus has in common."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Generic, TypeVar

from msgspec import Meta

from gpuweave.shared.api.meta import Record

SUBJECT_PREFIX = "gpuweave.v1."

Request = TypeVar("Request")
Reply = TypeVar("Reply")

# \Z, because $ would let a trailing newline through.
Namespace = Annotated[str, Meta(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z")]
Name = Annotated[str, Meta(min_length=1, max_length=253)]
DEFAULT_LEASE_SECONDS = 60
LONGEST_LEASE_SECONDS = 3600
LeaseSeconds = Annotated[int, Meta(ge=1, le=LONGEST_LEASE_SECONDS)]


@dataclass(frozen=True)
class Endpoint(Generic[Request, Reply]):
    name: str
    request: type[Request]
    reply: type[Reply]


class Asked(Record, frozen=True, forbid_unknown_fields=True):
    """Base of requests: a misspelt field is refused, not ignored."""


class Answer(Record, frozen=True, omit_defaults=False):
    """Base of replies: every field is always there."""


class PageRequest(Asked, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=500)] = 200
    cursor: str = ""
    """The `next` of the page before."""


class ErrorCode(StrEnum):
    INVALID = "invalid"
    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    NO_ROOM = "no_room"
    OVER_QUOTA = "over_quota"
    TOO_LARGE = "too_large"
    BUSY = "busy"
    UNAVAILABLE = "unavailable"
    """Nobody received the request."""
    TIMEOUT = "timeout"
    """The request may or may not have taken effect."""
    INTERNAL = "internal"


class Failure(Record, frozen=True):
    code: ErrorCode
    message: str


class ErrorReply(Record, frozen=True):
    error: Failure | None = None

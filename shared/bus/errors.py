"""Failures on the bus."""

import msgspec

from gpuweave.shared.api.bus import ErrorCode, ErrorReply, Failure
from gpuweave.shared.errors import GpuweaveError


class BusError(GpuweaveError):
    """Raised in a handler, it is the reply. A caller gets it raised again."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    def encode(self) -> bytes:
        # Messages quote their input, which can be large.
        failure = Failure(code=self.code, message=str(self)[:2000])
        return msgspec.json.encode(ErrorReply(error=failure))

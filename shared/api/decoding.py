"""JSON that somebody else wrote.

The API server stores values nested 10,000 deep, in a pod's `managedFields` or a free-form field of
a custom resource, and an annotation has room for far more. msgspec gives up at Python's recursion
limit, even on a field that it skips.
"""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

_DEEPEST_READ = 100
# The closing quote is optional, so that no text makes the scan go back.
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def decode_json(data: bytes | str | msgspec.Raw, type_: type[T]) -> T:
    """Raises only msgspec.DecodeError, a ValueError. What is too deep to read counts as null."""
    try:
        try:
            return msgspec.json.decode(data, type=type_)
        except RecursionError:
            shallow = _shallow(data.encode() if isinstance(data, str) else bytes(data))
            return msgspec.json.decode(shallow, type=type_)
    except UnicodeError as error:
        raise msgspec.DecodeError("JSON is malformed: it is not UTF-8") from error


def _shallow(data: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST_READ + 1:
                kept += [data[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST_READ + 1:
                start = token.end()
            depth -= 1
    return b"".join(kept) + (data[start:] if depth <= _DEEPEST_READ else b"")

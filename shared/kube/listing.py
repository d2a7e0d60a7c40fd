"""Consistent, paged lists, in which one unreadable object spoils only itself."""

import asyncio
import logging
from typing import Generic, NamedTuple, TypeVar

import msgspec

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import KubeObject, Record
from gpuweave.shared.kube.client import Kube, Query

T = TypeVar("T", bound=Record)

log = logging.getLogger(__name__)

_PAGE_SIZE = "2000"
_DECODED_IN_A_TURN = 100


class _ListMeta(Record, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(Record, frozen=True):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class Listing(NamedTuple, Generic[T]):
    items: list[T]
    resource_version: str


def decode_object(raw: msgspec.Raw, type_: type[T]) -> T | None:
    try:
        return decode_json(raw, type_)
    except msgspec.ValidationError as error:
        key = decode_json(raw, KubeObject).metadata.key
        log.error("ignoring %s %s, which cannot be read: %s", type_.__name__, key, error)
        return None


async def list_all(kube: Kube, path: str, type_: type[T], query: Query | None = None) -> Listing[T]:
    items: list[T] = []
    page_query = {**(query or {}), "limit": _PAGE_SIZE}
    page = await kube.get(path, _Page, query=page_query)
    # The token for the next page names the version, and the API server refuses both at once.
    page_query = {k: v for k, v in page_query.items() if not k.startswith("resourceVersion")}
    while page.metadata.next_page:
        # The API server encodes the next page while we decode this one.
        following = kube.get(path, _Page, query={**page_query, "continue": page.metadata.next_page})
        page, _ = await asyncio.gather(following, _decode_into(items, page, type_))
    await _decode_into(items, page, type_)
    return Listing(items, page.metadata.resource_version)


async def _decode_into(items: list[T], page: _Page, type_: type[T]) -> None:
    raws = page.items or []
    for start in range(0, len(raws), _DECODED_IN_A_TURN):
        decoded = (decode_object(raw, type_) for raw in raws[start : start + _DECODED_IN_A_TURN])
        items.extend(item for item in decoded if item is not None)
        await asyncio.sleep(0)

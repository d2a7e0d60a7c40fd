"""Consistent, paged lists, in which one unreadable object spoils only itself."""

import asyncio
import logging
from typing import Generic, NamedTuple, TypeVar

import msgspec

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import KubeObject, ObjectMeta, Record
from gpuweave.shared.kube.client import Kube, Query
from gpuweave.shared.kube.stand_ins import stand_in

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
    unreadable: list[ObjectMeta]
    """Of the objects that have no stand-in among the items."""


def decode_object(raw: msgspec.Raw, type_: type[T]) -> T | None:
    """The object, or its stand-in if it cannot be read and has one."""
    try:
        return decode_json(raw, type_)
    except msgspec.ValidationError as error:
        key = decode_json(raw, KubeObject).metadata.key
        log.error("the %s %s cannot be read: %s", type_.__name__, key, error)
        return stand_in(raw, type_)


async def list_all(kube: Kube, path: str, type_: type[T], query: Query | None = None) -> Listing[T]:
    found: Listing[T] = Listing([], "", [])
    page_query = {**(query or {}), "limit": _PAGE_SIZE}
    page = await kube.get(path, _Page, query=page_query)
    # The token for the next page names the version, and the API server refuses both at once.
    page_query = {k: v for k, v in page_query.items() if not k.startswith("resourceVersion")}
    while page.metadata.next_page:
        # The API server encodes the next page while we decode this one.
        following = kube.get(path, _Page, query={**page_query, "continue": page.metadata.next_page})
        page, _ = await asyncio.gather(following, _decode_into(found, page, type_))
    await _decode_into(found, page, type_)
    return found._replace(resource_version=page.metadata.resource_version)


async def _decode_into(found: Listing[T], page: _Page, type_: type[T]) -> None:
    raws = page.items or []
    for start in range(0, len(raws), _DECODED_IN_A_TURN):
        for raw in raws[start : start + _DECODED_IN_A_TURN]:
            if (item := decode_object(raw, type_)) is not None:
                found.items.append(item)
            else:
                found.unreadable.append(decode_json(raw, KubeObject).metadata)
        await asyncio.sleep(0)

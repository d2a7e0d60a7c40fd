"""Writes each owner's count to an annotation on it, behind and coalesced. Nothing reads it back.

Owners whose count is above zero are stored, so that a new leader also corrects one whose last
pod went while nobody led.
"""

import asyncio
import logging
import re
from http import HTTPStatus
from itertools import islice

import msgspec
from prometheus_client import Counter

from gpuweave.shared.api import names
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import Kind, OwnerReference, Record
from gpuweave.shared.bus.kv import Bucket, encode_key
from gpuweave.shared.holds.book import Book, Hold
from gpuweave.shared.kept_keys import KeptKeys, Stamp
from gpuweave.shared.kube.client import MERGE_PATCH, KubeError, KubeRefusal, NotFound
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.runner import Runtime

log = logging.getLogger(__name__)

ENABLED_COUNT = f"{names.PREFIX}enabled-count"
_FORMAT_VERSION = 1
_ROUND_SECONDS = 0.5
_WRITES_A_ROUND = 25
_CALL_SECONDS = 3
# A pod's author wrote these, and they go into a path.
_PART = r"[A-Za-z0-9][A-Za-z0-9._:-]{0,252}"


class _Target(Record, frozen=True):
    namespace: str
    owner: OwnerReference


class _StoredTarget(Stamp, frozen=True):
    target: _Target


class _Resource(Record, frozen=True):
    name: str
    kind: str
    namespaced: bool


class _Resources(Record, frozen=True):
    resources: list[_Resource] | None = None


class Mirror:
    def __init__(
        self, runtime: Runtime, book: Book, bucket: Bucket, leadership: Leadership
    ) -> None:
        self._runtime = runtime
        self._kube = runtime.kube
        self._book = book
        self._leadership = leadership
        self._targets: dict[str, _Target] = {}
        self._written: dict[str, int] = {}
        self._due: dict[str, None] = {}
        self._resources: dict[tuple[str, str], _Resource] = {}
        self._keys = KeptKeys(bucket, leadership, _store_key, self._encode)
        self._writes = Counter(
            "gpuweave_count_mirrors",
            "Writes of a count to its owner.",
            ["result"],
            registry=runtime.metrics,
        )

    async def run(self) -> None:
        for stored in await self._keys.load(_StoredTarget, _FORMAT_VERSION, _owner_uid):
            self._note(stored.target)
        self._runtime.spawn("owner store", self._keys.run())
        for hold in self._book.holds.values():
            self._changed(hold)
        self._book.observers.append(self._changed)
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            await self._leadership.held()
            await asyncio.gather(*map(self._mirror, list(islice(self._due, _WRITES_A_ROUND))))

    def _changed(self, hold: Hold) -> None:
        if hold.group in self._targets:
            self._due[hold.group] = None
        elif hold.owner is not None and _is_addressable(hold.owner):
            self._note(_Target(hold.namespace, hold.owner))

    def _note(self, target: _Target) -> None:
        uid = target.owner.uid
        self._targets[uid] = target
        self._due[uid] = None
        self._keys.schedule(uid)

    async def _mirror(self, uid: str) -> None:
        del self._due[uid]
        target, count = self._targets[uid], len(self._book.numbers(uid))
        try:
            if self._written.get(uid) != count:
                self._written.pop(uid, None)
                await self._write(target, count)
                self._written[uid] = count
                self._writes.labels("written").inc()
        except NotFound:
            self._writes.labels("no_owner").inc()
        except (KubeError, msgspec.DecodeError) as error:
            self._writes.labels("failed").inc()
            owner = f"{target.owner.kind} {target.namespace}/{target.owner.name}"
            log.warning("cannot write %s on %s: %s", ENABLED_COUNT, owner, error)
            if _may_pass(error):
                self._due[uid] = None
        if not count and uid not in self._due:
            del self._targets[uid]
            self._written.pop(uid, None)
            self._keys.schedule(uid)

    async def _write(self, target: _Target, count: int) -> None:
        owner = target.owner
        resource = await self._discover(owner)
        namespace = target.namespace if resource.namespaced else ""
        # With the UID, the patch fails on another object of the same name.
        # No annotation at zero: `rollout undo` copies an old ReplicaSet's onto its Deployment,
        # which would write that value back for ever.
        annotations = {ENABLED_COUNT: str(count) if count else None}
        patch = {"metadata": {"uid": owner.uid, "annotations": annotations}}
        path = Kind(owner.api_version, resource.name).path(namespace, owner.name)
        await self._kube.call("PATCH", path, patch, content_type=MERGE_PATCH, timeout=_CALL_SECONDS)

    async def _discover(self, owner: OwnerReference) -> _Resource:
        kind = owner.api_version, owner.kind
        if kind not in self._resources:
            path = Kind(owner.api_version, "").path()
            reply = await self._kube.call("GET", path, timeout=_CALL_SECONDS)
            for resource in decode_json(reply, _Resources).resources or ():
                if "/" not in resource.name:
                    self._resources[owner.api_version, resource.kind] = resource
        if kind not in self._resources:
            raise NotFound(HTTPStatus.NOT_FOUND, f"{owner.api_version} has no {owner.kind}")
        return self._resources[kind]

    def _encode(self, uid: str) -> bytes | None:
        target = self._targets.get(uid)
        if target is None:
            return None
        return msgspec.json.encode(_StoredTarget(_FORMAT_VERSION, self._leadership.term, target))


def _is_addressable(owner: OwnerReference) -> bool:
    return bool(
        re.fullmatch(f"({_PART}/)?{_PART}", owner.api_version)
        and re.fullmatch(_PART, owner.name)
        and re.fullmatch(_PART, owner.uid)
    )


def _may_pass(error: Exception) -> bool:
    if isinstance(error, KubeRefusal):
        return error.status >= HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(error, KubeError)


def _owner_uid(stored: _StoredTarget) -> str:
    return stored.target.owner.uid


def _store_key(uid: str) -> str:
    return encode_key("owner", uid)

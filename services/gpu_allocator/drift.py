"""How the ledger differs from the pods, and the store from the ledger. No I/O."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec import field

from gpuweave.services.gpu_allocator.records import holds_in
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import ObjectMeta, Record
from gpuweave.shared.api.pod import ENDED_PHASES, Pod
from gpuweave.shared.bus.kv import Entry
from gpuweave.shared.placement.holder import Holder, bound_slices


class Drift(StrEnum):
    GHOST_SHARE = "ghost_share"
    MISSED_POD = "missed_pod"
    CHANGED_GRANT = "changed_grant"
    STALE_POD = "stale_pod"
    MISSING_KEY = "missing_key"
    STALE_KEY = "stale_key"
    ALTERED_KEY = "altered_key"
    STRAY_KEY = "stray_key"


class _Annotations(Record, frozen=True):
    grant: str | None = field(default=None, name=names.ALLOCATION)


class _Metadata(Record, frozen=True):
    name: str
    namespace: str
    uid: str
    resource_version: str
    annotations: _Annotations = _Annotations()


class _Spec(Record, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""


class _Status(Record, frozen=True):
    phase: str = ""


class ListedPod(Record, frozen=True):
    """Only what says which cards a pod holds."""

    metadata: _Metadata
    spec: _Spec
    status: _Status = _Status()


class Finding(NamedTuple):
    drift: Drift
    pod: ObjectMeta


def compare_pods(
    listed: Iterable[ListedPod], watched: Mapping[str, Pod], holders: Mapping[str, Holder]
) -> Iterator[Finding | None]:
    """All three must be of one resourceVersion. It yields for each item, None where all is well,
    so that the caller can pause."""
    seen = set()
    for pod in listed:
        about = pod.metadata
        seen.add(about.uid)
        known = watched.get(f"{about.namespace}/{about.name}")
        is_known = known is not None and known.metadata.resource_version == about.resource_version
        drift = _holding_drift(pod, holders.get(about.uid))
        if drift or not is_known:
            yield Finding(
                drift or Drift.STALE_POD, ObjectMeta(about.name, about.namespace, about.uid)
            )
        else:
            yield None
    for uid, holder in holders.items():
        is_ghost = uid not in seen and holder.kind == "pod" and not holder.reserved
        yield Finding(Drift.GHOST_SHARE, holder.metadata) if is_ghost else None
    for known in watched.values():
        is_accounted = known.metadata.uid in seen or known.metadata.uid in holders
        yield None if is_accounted else Finding(Drift.STALE_POD, known.metadata)


def _holding_drift(pod: ListedPod, holder: Holder | None) -> Drift | None:
    if pod.status.phase in ENDED_PHASES:
        return Drift.GHOST_SHARE if holder else None
    if not pod.spec.node_name:
        return None  # If it has a hold, its Binding may land at any moment.
    if holder is None:
        return Drift.MISSED_POD
    granted = bound_slices(pod.spec.scheduler_name, pod.metadata.annotations.grant)
    held = None if holder.grant_unreadable else holder.slices
    return None if (holder.node, held) == (pod.spec.node_name, granted) else Drift.CHANGED_GRANT


def compare_revision(entry: Entry | None, written: int) -> Drift | None:
    """`written` is the revision of our last write to the key."""
    if entry is None:
        return Drift.MISSING_KEY
    if entry.revision == written:
        return None
    return Drift.STALE_KEY if entry.revision < written else Drift.ALTERED_KEY


def compare_key(entry: Entry | None, written: int, wanted: bytes) -> Drift | None:
    """`wanted` is what we would write now."""
    drift = compare_revision(entry, written)
    if drift or entry is None or entry.value == wanted:
        return drift
    return None if holds_in(entry.value) == holds_in(wanted) else Drift.STALE_KEY

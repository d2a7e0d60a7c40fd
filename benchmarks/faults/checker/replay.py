"""Walks the history once, and weaves the bus claims and the settled points into it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from benchmarks.faults.checker import objects
from benchmarks.faults.checker.cards import Cards
from benchmarks.faults.checker.history import BrokenHistory, Entry, entries
from benchmarks.faults.checker.holders import Holding
from benchmarks.faults.checker.leases import Leases
from benchmarks.faults.checker.pods import Pods
from benchmarks.faults.checker.quotas import Quotas
from benchmarks.faults.checker.verdict import Verdict

_Object = TypeVar("_Object")


class HeldClaim(NamedTuple):
    """A bus claim that was certainly held from revision `since` to `until`, inclusive."""

    id: str
    namespace: str
    node: str
    gpus: list[dict[str, Any]]
    """As in the reply of gpu.allocate."""
    since: int
    until: int


def check(
    path: Path, claims: Sequence[HeldClaim], settled: Sequence[int], lag_seconds: float = 30
) -> Verdict:
    """Judges every step of a recording.

    At each revision in `settled`, faults and churn have stopped, every claim is released, and the
    scheduler has had time to bind what fits and to open any room that it kept for a large pod.

    A grant is judged by the most generous quota, and the most open state of its node, in force
    while the allocator's Lease was last renewed for `lag_seconds`: see `lag`. Give the longest that
    a fault holds back a watch or a Binding while renewals go through.
    """
    return _Replay(claims, settled, lag_seconds).run(path)


class _Replay:
    def __init__(
        self, claims: Sequence[HeldClaim], settled: Sequence[int], lag_seconds: float
    ) -> None:
        self._verdict = verdict = Verdict(revision=1)
        self._cards = cards = Cards(verdict)
        self._quotas = quotas = Quotas(verdict)
        self._leases = leases = Leases(verdict, lag_seconds)
        self._pods = pods = Pods(verdict, cards, quotas, leases)
        self._readers = [
            _reader("pods", objects.PodObject, pods.changed),
            _reader("leases", objects.LeaseObject, leases.changed),
            _reader("minions", objects.NodeObject, cards.node_changed),
            _reader("gpuweave.io/gpunodes", objects.GpuNodeObject, cards.inventory_changed),
            _reader("gpuweave.io/gpuresourcequotas", objects.QuotaObject, quotas.changed),
        ]
        self._settled = set(settled)
        self._starting: dict[int, list[HeldClaim]] = defaultdict(list)
        self._ending: dict[int, list[Holding]] = {}
        for claim in sorted(claims, key=lambda claim: claim.until):
            if claim.until < claim.since:
                raise ValueError(f"{claim.id} ends at {claim.until}, before {claim.since}")
            self._starting[claim.since].append(claim)

    def run(self, path: Path) -> Verdict:
        verdict = self._verdict
        for entry in entries(path):
            if entry.mod_revision != verdict.revision:
                self._end_revision()
                verdict.revision = entry.mod_revision
            verdict.steps += 1
            for prefix, read in self._readers:
                if entry.key.startswith(prefix):
                    read(entry)
                    break
        self._end_revision()
        if missed := [*self._starting, *self._settled]:
            raise BrokenHistory(f"the history ends at {verdict.revision}, without {min(missed)}")
        return verdict

    def _end_revision(self) -> None:
        """Claims that only touch at this revision are never held together."""
        revision = self._verdict.revision
        for holding in self._ending.pop(revision, ()):
            self._release(holding)
        for claim in self._starting.pop(revision, ()):
            holding = self._take(claim)
            if claim.until == revision:
                self._release(holding)
            else:
                self._ending.setdefault(claim.until, []).append(holding)
        if revision in self._settled:
            self._settled.remove(revision)
            self._pods.settled()

    def _take(self, claim: HeldClaim) -> Holding:
        self._verdict.saw("claims")
        who, horizon = f"the claim {claim.namespace}/{claim.id}", self._leases.horizon()
        grant = msgspec.convert(claim.gpus, list[objects.Slice])
        holding = self._cards.take(who, claim.namespace, claim.node, grant, horizon)
        self._quotas.take(holding, horizon)
        return holding

    def _release(self, holding: Holding) -> None:
        self._cards.release(holding)
        self._quotas.release(holding)


def _reader(
    folder: str, kind: type[_Object], changed: Callable[[str, _Object | None], None]
) -> tuple[bytes, Callable[[Entry], None]]:
    prefix = f"/registry/{folder}/".encode()
    decode = msgspec.json.Decoder(kind).decode

    def read(entry: Entry) -> None:
        content = entry.content()
        try:
            value = None if content is None else decode(content)
        except msgspec.DecodeError as error:
            raise BrokenHistory(
                f"cannot read {entry.key.decode()} at revision {entry.mod_revision}: {error}. "
                "The API server needs --storage-media-type=application/json"
            ) from error
        changed(entry.key[len(prefix) :].decode(), value)

    return prefix, read

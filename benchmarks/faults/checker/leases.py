"""Terms only rise, no Lease is taken before it runs out, and a deposed leader can bind nothing.

A Binding does not say who sent it, but it names the pod's version. So the history can show that no
old Binding could land: after an unclean takeover, each pod that was waiting must have been written
before the new leader grants. That leader has certainly begun once a pod younger than its term is
bound.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable

from benchmarks.faults.checker.holders import Pod
from benchmarks.faults.checker.lag import RENEWAL_SECONDS
from benchmarks.faults.checker.objects import LeaseObject, LeaseSpec
from benchmarks.faults.checker.verdict import Promise, Verdict

_ALLOCATOR = "gpuweave-gpu-allocator"


class Leases:
    def __init__(self, verdict: Verdict, lag_seconds: float) -> None:
        self._verdict = verdict
        self._leases: dict[str, LeaseObject] = {}
        self._renewals = deque([0], maxlen=math.ceil(lag_seconds / RENEWAL_SECONDS) + 1)
        self._term_began = 0
        self._unclean_takeovers: list[int] = []
        """Those after which no grant has been seen yet."""

    def horizon(self, created: int = 0) -> int:
        """The oldest revision that the scheduler can have decided by. See `lag`."""
        return max(self._renewals[0], self._term_began if created > self._term_began else 0)

    def changed(self, key: str, lease: LeaseObject | None) -> None:
        name = key.partition("/")[2]
        if lease is None or not name.startswith("gpuweave-"):
            return
        old, self._leases[key] = self._leases.get(key), lease
        holder = lease.spec.holder_identity
        taken = bool(holder) and (old is None or holder != old.spec.holder_identity)
        if old is not None:
            self._compare(name, old.spec, lease.spec, taken)
        if name == _ALLOCATOR:
            self._renewals.append(self._verdict.revision)
            if taken:
                self._took_over(old)

    def bound(self, pod: Pod, pods: Iterable[Pod]) -> None:
        older = bisect_left(self._unclean_takeovers, pod.created)
        if not older:
            return
        takeover = self._unclean_takeovers[older - 1]
        del self._unclean_takeovers[:older]
        waited = [other for other in pods if other.waits and other.created < takeover]
        self._verdict.saw("pods that waited through an unclean takeover", len(waited))
        if exposed := [other.key for other in waited if other.written < takeover]:
            self._verdict.broke(
                Promise.FENCE,
                f"{pod.key} was bound after the unclean takeover at revision {takeover}, while an "
                f"old Binding could still land on {len(exposed)} pods, such as {exposed[0]}",
            )

    def _took_over(self, old: LeaseObject | None) -> None:
        self._term_began = self._verdict.revision
        if old is None:
            return
        handover = old.metadata.annotations.get("gpuweave.io/handover")
        if handover == "clean" and not old.spec.holder_identity:
            self._verdict.saw("clean takeovers of the allocator")
        else:
            self._verdict.saw("unclean takeovers of the allocator")
            self._unclean_takeovers.append(self._term_began)

    def _compare(self, name: str, old: LeaseSpec, new: LeaseSpec, taken: bool) -> None:
        before, after = old.lease_transitions, new.lease_transitions
        if after < before or (taken and after == before):
            sentence = f"{new.holder_identity} wrote term {after} over term {before} of {name}"
            self._verdict.broke(Promise.LEASE, sentence)
        if not taken:
            return
        self._verdict.saw("takeovers of any service")
        if old.holder_identity and old.renew_time and new.acquire_time:
            waited = (new.acquire_time - old.renew_time).total_seconds()
            if waited < old.lease_duration_seconds:
                self._verdict.broke(
                    Promise.LEASE,
                    f"{new.holder_identity} took {name} {waited:.2f} s after "
                    f"{old.holder_identity} renewed it for {old.lease_duration_seconds} s",
                )

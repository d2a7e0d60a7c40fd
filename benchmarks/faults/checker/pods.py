"""Follows each pod through its life, and tells the rules when it takes and gives back."""

import msgspec

from benchmarks.faults.checker.cards import Cards
from benchmarks.faults.checker.gangs import Gangs
from benchmarks.faults.checker.holders import GRANT, Pod
from benchmarks.faults.checker.leases import Leases
from benchmarks.faults.checker.objects import PodObject, Slice
from benchmarks.faults.checker.quotas import Quotas
from benchmarks.faults.checker.tokens import Tokens
from benchmarks.faults.checker.verdict import Promise, Verdict
from benchmarks.faults.checker.waiting import Room

_KUBERNETES_FINALIZERS = ("foregroundDeletion", "orphan")
_decode_grant = msgspec.json.Decoder(list[Slice]).decode


class Pods:
    def __init__(self, verdict: Verdict, cards: Cards, quotas: Quotas, leases: Leases) -> None:
        self._pods: dict[str, Pod] = {}
        self._verdict = verdict
        self._cards = cards
        self._quotas = quotas
        self._leases = leases
        self._tokens = Tokens(verdict)
        self._gangs = Gangs(verdict)

    def changed(self, key: str, now: PodObject | None) -> None:
        if now is None:
            gone = self._pods.pop(key)
            self._wind_down(gone, ended=True)
            if gone.gang:
                self._gangs.changed(gone, gone=True)
            return
        pod = self._pods.get(key)
        before = pod.latest if pod else None
        if pod is None:
            pod = self._pods[key] = Pod(key, self._verdict.revision, now)
            if pod.gang:
                self._gangs.changed(pod)
        pod.latest, pod.written = now, self._verdict.revision
        self._check_grant_stays(pod, before)
        if now.metadata.finalizers:
            self._check_finalizers(pod, before)
        if now.spec.node_name and not pod.node:
            self._bind(pod)
        for condition in now.status.conditions:
            if condition.type == "DisruptionTarget" and condition.status == "True":
                self._evicted(pod, condition.message)
        finished = now.status.phase in ("Succeeded", "Failed")
        if finished or now.metadata.deletion_timestamp:
            self._wind_down(pod, ended=finished)
        if pod.gang:
            self._gangs.changed(pod)

    def settled(self) -> None:
        self._verdict.saw("settled points")
        self._gangs.settled()
        room = Room(self._pods.values(), self._cards, self._quotas, self._tokens)
        room.judge(self._gangs.gangs, self._verdict)

    def _bind(self, pod: Pod) -> None:
        pod.node = pod.latest.spec.node_name
        horizon = self._leases.horizon(pod.created)
        if pod.ours:
            self._verdict.binds += 1
            self._leases.bound(pod, self._pods.values())
        if pod.gang:
            self._gangs.bound(pod, horizon)
        grant = self._grant(pod)
        if grant and not pod.ended:
            holding = self._cards.take(pod.key, pod.namespace, pod.node, grant, horizon)
            pod.holding = holding
            self._quotas.take(holding, horizon)
            if pod.ask:
                self._cards.compare(holding, len(grant), pod.ask)
        if not pod.leaving:
            self._tokens.bound(pod)

    def _grant(self, pod: Pod) -> list[Slice]:
        text = pod.latest.metadata.annotations.get(GRANT, "[]")
        try:
            grant = _decode_grant(text)
        except msgspec.DecodeError:
            grant = []
        usable = [part for part in grant if part.vram > 0 and part.compute >= 0]
        if bool(usable) != bool(pod.ask) or usable != grant:
            asked = pod.ask.cards if pod.ask else "no"
            sentence = f"{pod.key} asked for {asked} cards, and was bound with the grant {text}"
            self._verdict.broke(Promise.GRANT, sentence)
        return usable

    def _wind_down(self, pod: Pod, *, ended: bool) -> None:
        if not pod.leaving:
            pod.leaving = True
            self._tokens.leaving(pod)
        if ended and not pod.ended:
            pod.ended = True
            self._tokens.ended(pod)
            if pod.holding:
                self._cards.release(pod.holding)
                self._quotas.release(pod.holding)

    def _check_grant_stays(self, pod: Pod, before: PodObject | None) -> None:
        old = before.metadata.annotations.get(GRANT) if before else None
        new = pod.latest.metadata.annotations.get(GRANT)
        if new == old:
            return
        if pod.node:
            self._verdict.broke(Promise.GRANT, f"the grant of {pod.key} went from {old} to {new}")
        elif new is not None and not pod.latest.spec.node_name:
            self._verdict.broke(Promise.GRANT, f"{pod.key} is not bound, but has the grant {new}")

    def _check_finalizers(self, pod: Pod, before: PodObject | None) -> None:
        """A pod may come with its user's finalizers, and Kubernetes adds its own."""
        for name in pod.latest.metadata.finalizers:
            if before is None:
                is_ours = "gpuweave" in name
            else:
                is_ours = name not in (*before.metadata.finalizers, *_KUBERNETES_FINALIZERS)
            if is_ours:
                self._verdict.broke(Promise.FINALIZER, f"{pod.key} got the finalizer {name}")

    def _evicted(self, pod: Pod, why: str) -> None:
        if pod.evicted:
            return
        pod.evicted = True
        if self._gangs.may_be_undone(pod):
            self._verdict.saw("members of half-bound gangs evicted")
        else:
            self._verdict.broke(Promise.EVICTION, f"{pod.key} was evicted: {why}")

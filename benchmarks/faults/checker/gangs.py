"""A gang binds whole or not at all, and only the undoing of a half-bound one evicts anybody."""

from benchmarks.faults.checker.holders import Pod
from benchmarks.faults.checker.lag import Timeline
from benchmarks.faults.checker.verdict import Promise, Verdict


class Gang:
    def __init__(self) -> None:
        self.size = 0
        self.members: set[Pod] = set()
        """Every pod that is stored."""
        self.waiting: set[Pod] = set()
        self.running: set[Pod] = set()
        self.succeeded: set[Pod] = set()
        self.present = Timeline(0)
        self.lost_a_member = False
        self.torn = False
        """Since it was last whole, members have waited while others ran."""


class Gangs:
    def __init__(self, verdict: Verdict) -> None:
        self.gangs: dict[str, Gang] = {}
        self._verdict = verdict

    def changed(self, pod: Pod, *, gone: bool = False) -> None:
        key = _key(pod)
        gang = self.gangs.get(key) or self.gangs.setdefault(key, Gang())
        was_whole = 0 < gang.size <= len(gang.running)
        gang.size = max(gang.size, pod.gang_size)
        for group, belongs in (
            (gang.members, not gone),
            (gang.waiting, pod.waits),
            (gang.running, pod.node and not pod.leaving),
            (gang.succeeded, not gone and pod.latest.status.phase == "Succeeded"),
        ):
            (group.add if belongs else group.discard)(pod)
        present = len(gang.waiting) + len(gang.running) + len(gang.succeeded)
        gang.present.change(self._verdict.revision, present)
        gang.lost_a_member |= pod.leaving
        if len(gang.running) >= gang.size:
            gang.torn = False
            if not was_whole:
                self._verdict.saw("gangs bound whole")
        elif gang.running and gang.waiting:
            gang.torn = True
        if not gang.members:
            del self.gangs[key]

    def bound(self, pod: Pod, horizon: int) -> None:
        # One watch shows all pods in order, so a view with this pod in it is no older than it.
        most = max(self.gangs[_key(pod)].present.since(max(horizon, pod.created)))
        if most < pod.gang_size:
            sentence = f"{pod.key} was bound with {most} of {pod.gang_size} members of {pod.gang}"
            self._verdict.broke(Promise.GANG, sentence)

    def may_be_undone(self, pod: Pod) -> bool:
        return pod.gang is not None and self.gangs[_key(pod)].torn

    def settled(self) -> None:
        for key, gang in self.gangs.items():
            if 0 < len(gang.running) < gang.size and not gang.lost_a_member:
                sentence = f"only {len(gang.running)} of {gang.size} members of {key} are bound"
                self._verdict.broke(Promise.GANG, sentence)


def _key(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.gang}"

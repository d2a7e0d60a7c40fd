"""Where a gang stands: who runs, who waits, and how many more must bind together."""

from contextlib import suppress
from typing import NamedTuple

from gpuweave.shared.api import names
from gpuweave.shared.api.gang import GangKey, stated_size
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.fleet import Fleet


class Gang(NamedTuple):
    key: GangKey
    size: int | None
    """None while its PodGroup is missing."""
    running: list[Pod]
    """Bound or being bound, by any scheduler."""
    succeeded: int
    waiting: list[Pod]

    @property
    def present(self) -> int:
        # With nobody running, the finished pods belong to an earlier run under the same name.
        return len(self.running) + (self.succeeded if self.running else 0)

    @property
    def needed(self) -> int | None:
        """0 for a gang at its size: any further member binds by itself."""
        return None if self.size is None else max(0, self.size - self.present)

    @property
    def is_half_bound(self) -> bool:
        """Whether some members were bound, while others that it needs were there and were not.

        Members that replace dead ones are younger than the last bind, so they do not count.
        """
        binds = [pod.status.condition("PodScheduled") for pod in self.running if pod.spec.node_name]
        last = max((bind.last_transition_time or "" for bind in binds if bind), default="")
        passed_over = sum((pod.metadata.creation_timestamp or "") <= last for pod in self.waiting)
        return bool(last) and 0 < (self.needed or 0) <= passed_over


def gang_state(fleet: Fleet, key: GangKey) -> Gang:
    running, waiting, sizes, succeeded = [], [], [], 0
    for uid, pod in fleet.facts.gang_members.get(key, {}).items():
        if pod.metadata.deletion_timestamp or pod.finished:
            succeeded += pod.status.phase == "Succeeded"
            continue
        with suppress(ValueError):
            sizes.append(stated_size(pod.metadata) or 0)
        if uid in fleet.holders:
            running.append(pod)
        elif pod.waits and pod.spec.scheduler_name == names.SCHEDULER:
            waiting.append(pod)
    size = fleet.facts.pod_group_sizes.get(key) or max(sizes, default=0) or None
    waiting = [pod for pod in waiting if not pod.spec.scheduling_gates]
    return Gang(key, size, running, succeeded, waiting)

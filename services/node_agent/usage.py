"""Sets what the pods really use against what they were granted. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gpuweave.services.node_agent.reading import Process
from gpuweave.shared.api.grant import decode_grant
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.names import ALLOCATION
from gpuweave.shared.api.pod import Pod


class Use(NamedTuple):
    """One pod on one card of its grant."""

    pod: ObjectMeta
    uuid: str
    cap_mib: int
    used_mib: int = 0
    busy_percent: int = 0

    @property
    def excess_mib(self) -> int:
        return max(self.used_mib - self.cap_mib, 0)


class Usage(NamedTuple):
    uses: Sequence[Use] = ()
    strays: Sequence[Process] = ()
    """Processes on a card that their pod, if they have one, was not granted."""


def usage_of(pods: Iterable[Pod], processes: Iterable[Process]) -> Usage:
    uses = {
        (pod.metadata.uid, uuid): Use(pod.metadata, uuid, cap)
        for pod in pods
        for uuid, cap in _caps(pod).items()
    }
    strays = []
    for process in processes:
        key = process.pod_uid, process.uuid
        if use := uses.get(key):
            uses[key] = use._replace(
                used_mib=use.used_mib + process.vram_mib,
                busy_percent=min(use.busy_percent + process.busy_percent, 100),
            )
        else:
            strays.append(process)
    return Usage(list(uses.values()), strays)


def trespassers(uses: Iterable[Use], vram_mib: Mapping[str, int]) -> list[Use]:
    """The pods to delete, largest excess first, so that the others can have all of their caps.

    An excess that fits into memory granted to nobody harms nobody. A pod that is already leaving
    counts as gone, so that no second pod pays for it.
    """
    staying = [use for use in uses if not use.pod.deletion_timestamp and use.uuid in vram_mib]
    by_card: defaultdict[str, list[Use]] = defaultdict(list)
    for use in staying:
        by_card[use.uuid].append(use)
    doomed: dict[str, Use] = {}
    for use in sorted(staying, key=lambda use: (-use.excess_mib, use.pod.key)):
        left = [other for other in by_card[use.uuid] if other.pod.uid not in doomed]
        needed = sum(other.cap_mib + other.excess_mib for other in left)
        if use.excess_mib and len(left) > 1 and needed > vram_mib[use.uuid]:
            doomed.setdefault(use.pod.uid, use)
    return list(doomed.values())


def will_be_replaced(pod: ObjectMeta) -> bool:
    """A static pod's mirror is owned by its Node, and evicting it moves nothing."""
    return pod.controller is not None and pod.controller.kind != "Node"


def _caps(pod: Pod) -> Counter[str]:
    caps: Counter[str] = Counter()
    try:
        grant = () if pod.finished else decode_grant(pod.metadata.annotations.get(ALLOCATION, "[]"))
    except ValueError:
        return caps
    for part in grant:
        caps[part.uuid] += part.vram_mib
    return caps

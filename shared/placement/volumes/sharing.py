"""What other holders can stand in the way of: exclusive claims and disks, and attach limits."""

from collections.abc import Iterator

import numpy as np

from gpuweave.shared.api.reasons import Cause, Miss
from gpuweave.shared.api.storage import VolumeClaim
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.rules.check import Shortfall
from gpuweave.shared.placement.volumes.claims import barred
from gpuweave.shared.placement.volumes.drivers import Drivers, handles_of
from gpuweave.shared.placement.volumes.in_tree import Handle
from gpuweave.shared.placement.volumes.index import VolumeIndex
from gpuweave.shared.placement.volumes.needs import Disk, PodVolumes


def exclusive_shortfalls(index: VolumeIndex, claim: VolumeClaim) -> Iterator[Shortfall]:
    if "ReadWriteOncePod" not in claim.spec.access_modes:
        return
    users = index.claim_users[claim.metadata.key].values()
    # As in kube-scheduler, a pod whose Node is gone holds nothing.
    if user := next((user for user in users if index.fleet.nodes[user.node].machine), None):
        name = claim.metadata.name
        yield barred(
            f"waiting for claim {name}",
            np.ones(index.fleet.size, np.bool_),
            f"claim {name} is ReadWriteOncePod, and pod {user.name} on {user.node} has it",
            f"end pod {user.name}, or use another claim",
        )


def disk_shortfall(index: VolumeIndex, disk: Disk) -> Shortfall:
    rivals = {
        index.fleet.nodes[holder.node].row: holder
        for shared in ((False,) if disk.shared else (False, True))
        for holder in index.disk_users[Disk(disk.name, shared)].values()
    }
    where = np.zeros(index.fleet.size, np.bool_)
    where[list(rivals)] = True

    def describe(node: NodeState, _: Machine) -> Miss:
        pod = f"{rivals[node.row].namespace}/{rivals[node.row].name}"
        return Miss(
            cause=Cause.VOLUME,
            message=f"pod {pod} already mounts the {disk.name}",
            fix=f"end pod {pod}, or share the disk through a claim",
        )

    return Shortfall(Cause.VOLUME, f"already mounting the {disk.name}", where, None, describe)


def limit_shortfalls(index: VolumeIndex, volumes: PodVolumes) -> Iterator[Shortfall]:
    by_driver: dict[str, dict[Handle, str]] = {}
    for handle, name in handles_of(index.storage, volumes, []).items():
        by_driver.setdefault(handle.driver, {})[handle] = name
    for driver, handles in by_driver.items():
        drivers = index.drivers()
        if driver in drivers.limit:
            yield _limit_shortfall(drivers, driver, handles)


def _limit_shortfall(drivers: Drivers, driver: str, handles: dict[Handle, str]) -> Shortfall:
    limit, attached = drivers.limit[driver], drivers.attached[driver]
    new = np.full(len(limit), len(handles))
    for handle in handles:
        new[list(drivers.mounted[handle].values())] -= 1
    over = np.clip(attached + new - limit, 0, new)

    def describe(node: NodeState, _: Machine) -> Miss:
        wanted, used, most = (int(column[node.row]) for column in (new, attached, limit))
        return Miss(
            cause=Cause.VOLUME_LIMIT,
            message=f"volumes of {driver}: requested {wanted} ({', '.join(handles.values())}), "
            f"attached {used} of {most}",
            fix=f"detach {wanted + used - most} of its volumes"
            if len(handles) <= most
            else f"use at most {most} such volumes, or a node that attaches more",
            requested=wanted,
            used=used,
            capacity=most,
        )

    phrase = f"at the attach limit of {driver}"
    lasting = (over > 0) & (limit < len(handles))
    return Shortfall(Cause.VOLUME_LIMIT, phrase, over / len(handles), lasting, describe)

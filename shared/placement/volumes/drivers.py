"""What each node's CSI drivers have attached, and may attach.

A row is derived again, when next read, once anything that it was derived from has changed.
"""

from collections import Counter, defaultdict

import numpy as np

from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.storage import (
    MIGRATED_PLUGINS,
    Attachment,
    CsiNode,
    StorageClass,
    Volume,
    VolumeClaim,
)
from gpuweave.shared.placement.fleet import Fleet, Ints
from gpuweave.shared.placement.node_state import NodeState
from gpuweave.shared.placement.volumes.groups import Groups
from gpuweave.shared.placement.volumes.in_tree import Handle, driver_of, handle_of
from gpuweave.shared.placement.volumes.needs import PodVolumes
from gpuweave.shared.placement.volumes.storage import Storage

_Source = tuple[type[KubeObject], str]
_NO_LIMIT = 1 << 40


def handles_of(storage: Storage, volumes: PodVolumes, read: list[_Source]) -> dict[Handle, str]:
    """Each with a phrase that names it. The objects that were looked up are added to `read`."""
    handles = {handle: f"disk {handle.id}" for handle in volumes.handles}
    for use in volumes.claims:
        read.append((VolumeClaim, use.key))
        claim = storage.claims.get(use.key)
        if claim is None:
            continue
        if claim.spec.volume_name:
            read.append((Volume, claim.spec.volume_name))
        handle = None
        if volume := storage.volumes.get(claim.spec.volume_name):
            handle = handle_of(volume.spec)
        else:
            read.append((StorageClass, claim.class_name))
            if storage_class := storage.classes.get(claim.class_name):
                handle = Handle(driver_of(storage_class.provisioner), f"unbound {use.key}")
        if handle:
            handles[handle] = f"claim {claim.metadata.name}"
    return handles


class Drivers:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.stale: set[int] = set()
        self._reset()

    def _reset(self) -> None:
        size = self._size = self._fleet.size
        self.limit: dict[str, Ints] = defaultdict(lambda: np.full(size, _NO_LIMIT))
        self.attached: dict[str, Ints] = defaultdict(lambda: np.zeros(size, np.int64))
        self.migrated: dict[str, Ints] = defaultdict(lambda: np.zeros(size, np.int64))
        """By in-tree plugin: 1 where the node leaves it to a CSI driver."""
        self.mounted: Groups[Handle, int] = Groups()
        """The rows on which a holder uses it."""
        self._readers: Groups[_Source, int] = Groups()
        self._filed: dict[int, tuple[list[Handle], list[_Source]]] = {}
        self._seen = 0

    def changed(self, item: KubeObject) -> None:
        if isinstance(item, Attachment | CsiNode):
            name = item.spec.node_name if isinstance(item, Attachment) else item.metadata.name
            if node := self._fleet.nodes.get(name):
                self.stale.add(node.row)
        else:
            self.stale.update(self._readers[type(item), item.metadata.key].values())

    def refresh(self) -> None:
        fleet = self._fleet
        if self._size != fleet.size:
            self._reset()
        if self._seen != fleet.machines_version:
            self.stale.update(np.flatnonzero(fleet.machine_stamp > self._seen).tolist())
            self._seen = fleet.machines_version
        while self.stale:
            row = self.stale.pop()
            self._clear(row)
            node = fleet.rows[row]
            if node and (csi_node := fleet.facts.storage.csi_nodes.get(node.name)):
                self._derive(node, csi_node)

    def _clear(self, row: int) -> None:
        self._file(row, None)
        self._filed.pop(row, None)
        for columns, blank in ((self.limit, _NO_LIMIT), (self.attached, 0), (self.migrated, 0)):
            for column in columns.values():
                column[row] = blank

    def _derive(self, node: NodeState, csi_node: CsiNode) -> None:
        storage, row = self._fleet.facts.storage, node.row
        if plugins := csi_node.metadata.annotations.get(MIGRATED_PLUGINS):
            for plugin in plugins.split(","):
                self.migrated[plugin][row] = 1
        for driver in csi_node.spec.drivers or ():
            if driver.allocatable.count is not None:
                self.limit[driver.name][row] = driver.allocatable.count
        read: list[_Source] = []
        handles: set[Handle] = set()
        for holder in node.holders.values():
            if holder.volumes:
                handles.update(handles_of(storage, holder.volumes, read))
        self._filed[row] = list(handles), read
        for attachment in storage.attachments[node.name].values():
            name = attachment.spec.source.volume_name
            read.append((Volume, name))
            if (volume := storage.volumes.get(name)) and volume.spec.csi:
                handles.add(Handle(attachment.spec.attacher, volume.spec.csi.volume_handle))
        for name, count in Counter(handle.driver for handle in handles).items():
            self.attached[name][row] = count
        self._file(row, row)

    def _file(self, row: int, value: int | None) -> None:
        handles, read = self._filed.get(row, ((), ()))
        for handle in handles:
            self.mounted.file(handle, row, value)
        for source in read:
            self._readers.file(source, row, value)

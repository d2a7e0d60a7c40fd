"""The cluster's storage objects."""

from collections.abc import Callable
from typing import Any

from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.storage import (
    Attachment,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    StorageClass,
    Volume,
    VolumeClaim,
)
from gpuweave.shared.placement.volumes.groups import Groups


class Storage:
    def __init__(self) -> None:
        self.claims: dict[str, VolumeClaim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.drivers: dict[str, CsiDriver] = {}
        self.csi_nodes: dict[str, CsiNode] = {}
        self.available: Groups[str, Volume] = Groups()
        """By class."""
        self.promised: Groups[str, Volume] = Groups()
        """By the claim that they name."""
        self.capacities: Groups[str, StorageCapacity] = Groups()
        """By class."""
        self.attachments: Groups[str, Attachment] = Groups()
        """By node."""
        self.listeners: list[Callable[[KubeObject, bool], None]] = []
        """Told of each version of an object as it comes (True) and as it goes (False)."""
        self._tables: dict[type[KubeObject], dict[str, Any]] = {
            VolumeClaim: self.claims,
            Volume: self.volumes,
            StorageClass: self.classes,
            CsiDriver: self.drivers,
            CsiNode: self.csi_nodes,
        }

    def change(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if old is not None:
            self._file(old, None)
        if new is not None:
            self._file(new, new)

    def _file(self, item: KubeObject, value: Any) -> None:
        key = item.metadata.key
        if isinstance(item, StorageCapacity):
            self.capacities.file(item.storage_class_name, key, value)
        elif isinstance(item, Attachment):
            self.attachments.file(item.spec.node_name, key, value)
        elif value is None:
            del self._tables[type(item)][key]
        else:
            self._tables[type(item)][key] = value
        if isinstance(item, Volume):
            if item.available:
                self.available.file(item.class_name, key, value)
            elif item.spec.claim_ref:
                self.promised.file(item.spec.claim_ref.key, key, value)
        for listener in self.listeners:
            listener(item, value is not None)

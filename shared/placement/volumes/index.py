"""The volume rule's view of holders and storage, kept current as either changes."""

from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.storage import StorageCapacity, StorageClass, Volume
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.volumes.drivers import Drivers
from gpuweave.shared.placement.volumes.groups import Groups
from gpuweave.shared.placement.volumes.needs import Disk
from gpuweave.shared.placement.volumes.shelf import Shelf
from gpuweave.shared.placement.volumes.space import Space
from gpuweave.shared.placement.volumes.topology import Topology


class VolumeIndex:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.storage = fleet.facts.storage
        self.topology = Topology(fleet)
        self.claim_users: Groups[str, Holder] = Groups()
        self.disk_users: Groups[Disk, Holder] = Groups()
        self.choosers: Groups[str, Holder] = Groups()
        """By the UID of a claim for which they have a choice."""
        self._takers: Groups[str, Holder] = Groups()
        self._drivers = Drivers(fleet)
        self._shelves: dict[str, Shelf] = {}
        self._spaces: dict[str, Space] = {}
        self.storage.listeners.append(self._storage_changed)

    def add(self, holder: Holder, row: int) -> None:
        self._file(holder, row, holder)

    def remove(self, holder: Holder, row: int) -> None:
        self._file(holder, row, None)

    def drivers(self) -> Drivers:
        self._drivers.refresh()
        return self._drivers

    def shelf(self, class_name: str) -> Shelf:
        shelf, nodes = self._shelves.get(class_name), self.topology.nodes()
        if shelf is None or shelf.nodes is not nodes:
            volumes = self.storage.available[class_name].values()
            shelf = self._shelves[class_name] = Shelf(volumes, self._takers, nodes)
        return shelf

    def space(self, class_name: str) -> Space:
        space, nodes = self._spaces.get(class_name), self.topology.nodes()
        if space is None or space.nodes is not nodes:
            capacities = self.storage.capacities[class_name].values()
            space = self._spaces[class_name] = Space(capacities, nodes)
        return space

    def _file(self, holder: Holder, row: int, value: Holder | None) -> None:
        if holder.volumes is None:
            return
        self._drivers.stale.add(row)
        for use in holder.volumes.claims:
            self.claim_users.file(use.key, holder.id, value)
        for disk in holder.volumes.disks:
            self.disk_users.file(disk, holder.id, value)
        for choice in holder.volume_choices:
            self.choosers.file(choice.claim_uid, holder.id, value)
            if choice.volume:
                self._takers.file(choice.volume, holder.id, value)
                volume = self.storage.volumes.get(choice.volume)
                if volume and volume.available:
                    self._set_free(volume, choice.volume not in self._takers)

    def _storage_changed(self, item: KubeObject, present: bool) -> None:
        self._drivers.changed(item)
        if isinstance(item, Volume) and item.available:
            if present:
                self._shelves.pop(item.class_name, None)
            else:
                self._set_free(item, False)
        elif isinstance(item, StorageCapacity) and item.storage_class_name in self._spaces:
            self._spaces[item.storage_class_name].changed(item, present)
        elif isinstance(item, StorageClass) and not present:
            self._shelves.pop(item.metadata.name, None)
            self._spaces.pop(item.metadata.name, None)

    def _set_free(self, volume: Volume, free: bool) -> None:
        if shelf := self._shelves.get(volume.class_name):
            shelf.free[shelf.positions[volume.metadata.name]] = free

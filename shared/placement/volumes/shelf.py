"""The available volumes of one class, as arrays, and the smallest that suits a claim on each node.

Volumes with the same node affinity are at one site. Only the smallest few of a site can be chosen,
so the work grows with volumes plus nodes, not with their product.
"""

from collections.abc import Container, Iterable, Sequence

import numpy as np

from gpuweave.shared.api.storage import Volume, VolumeClaim
from gpuweave.shared.placement.fleet import Ints, Mask
from gpuweave.shared.placement.volumes.reach import Reach, volume_reach
from gpuweave.shared.placement.volumes.topology import LabelTable


def same_form(volume: Volume, claim: VolumeClaim) -> bool:
    return (
        volume.spec.volume_mode == claim.spec.volume_mode
        and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
    )


class Shelf:
    def __init__(self, volumes: Iterable[Volume], taken: Container[str], nodes: LabelTable) -> None:
        self.nodes = nodes
        self.volumes = sorted(volumes, key=lambda volume: (volume.size, volume.metadata.name))
        self.positions = {volume.metadata.name: at for at, volume in enumerate(self.volumes)}
        self.none = len(self.volumes)
        """The position that stands for no volume."""
        self.free = np.array([name not in taken for name in self.positions], np.bool_)
        self._sizes = np.array([volume.size for volume in self.volumes], np.int64)
        labels = {at: volume.metadata.labels for at, volume in enumerate(self.volumes)}
        self._labels = LabelTable(labels, self.none)
        self._forms: dict[tuple[object, ...], Mask] = {}
        sites: dict[Reach, int] = {}
        self._site = np.array(
            [sites.setdefault(volume_reach(volume), len(sites)) for volume in self.volumes],
            np.int64,
        )
        self._sites = len(sites)
        rows = [nodes.find(reach) for reach in sites]
        self._link_row = np.concatenate([np.zeros(0, np.int64), *rows])
        self._link_site = np.repeat(np.arange(len(sites)), [len(found) for found in rows])

    def smallest(self, claim: VolumeClaim, picked: Sequence[Ints]) -> Ints:
        """For each row, a position that is in none of `picked`, the pod's earlier claims."""
        best = np.full(self.nodes.size, self.none)
        left = np.flatnonzero(self.free & self._suits(claim) & (self._sizes >= claim.size))
        for _ in range(len(picked) + 1):
            first = np.full(self._sites, self.none)
            np.minimum.at(first, self._site[left], left)
            offered = first[self._link_site]
            for earlier in picked:
                offered[offered == earlier[self._link_row]] = self.none
            np.minimum.at(best, self._link_row, offered)
            left = left[first[self._site[left]] != left]
        return best

    def largest(self, claim: VolumeClaim, row: int) -> int:
        """The size of the largest free volume on a row that suits the claim in all else."""
        near = np.isin(self._site, self._link_site[self._link_row == row])
        return int(self._sizes[near & self.free & self._suits(claim)].max(initial=0))

    def _suits(self, claim: VolumeClaim) -> Mask:
        spec = claim.spec
        modes = frozenset(spec.access_modes)
        form = modes, spec.volume_mode, spec.volume_attributes_class_name
        if form not in self._forms:
            suits = [
                same_form(v, claim) and modes <= set(v.spec.access_modes) for v in self.volumes
            ]
            self._forms[form] = np.array(suits, np.bool_)
        if spec.selector is None:
            return self._forms[form]
        return self._forms[form] & self._labels.mask((spec.selector.requirements(),))

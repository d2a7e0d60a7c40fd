"""What-if changes to the fleet, so that every rule judges them as it would real ones."""

from collections.abc import Iterable
from typing import Self

from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder


class Trial:
    """Undone on leaving the `with` block, which must not await."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._leaving = fleet.leaving
        self._added: list[str] = []
        self.removed: list[Holder] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for holder_id in self._added:
            self._fleet.remove(holder_id)
        for holder in self.removed:
            self._fleet.add(holder)
        # Nobody really came or went, so the packing policy must learn nothing from it.
        self._fleet.leaving = self._leaving

    def add(self, holder: Holder) -> None:
        self._fleet.add(holder)
        self._added.append(holder.id)

    def remove(self, holder_ids: Iterable[str]) -> None:
        """Ids that the fleet does not have are passed over."""
        for holder_id in holder_ids:
            if (holder := self._fleet.remove(holder_id)) is not None:
                self.removed.append(holder)

"""Values filed under a group and a key. A group exists only while it has members."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

G = TypeVar("G", bound=Hashable)
V = TypeVar("V")


class Groups(Generic[G, V]):
    def __init__(self) -> None:
        self._groups: dict[G, dict[Hashable, V]] = {}

    def __getitem__(self, group: G) -> Mapping[Hashable, V]:
        return self._groups.get(group, {})

    def __contains__(self, group: object) -> bool:
        return group in self._groups

    def file(self, group: G, key: Hashable, value: V | None) -> None:
        """None takes the key out."""
        members = self._groups.setdefault(group, {})
        if value is not None:
            members[key] = value
        else:
            members.pop(key, None)
            if not members:
                del self._groups[group]

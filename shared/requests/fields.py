"""Reading one key after another, while collecting what is wrong with them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from gpuweave.shared.requests.errors import shown
from gpuweave.shared.requests.values import LONGEST_VALUE

T = TypeVar("T")


class Notes(NamedTuple):
    """What reading a pod leaves, besides its requests."""

    problems: list[str]
    warnings: list[str]
    annotations: dict[str, str]

    @classmethod
    def empty(cls) -> "Notes":
        return cls([], [], {})


class Fields:
    """`spell` gives a key's name as its writer knows it."""

    def __init__(
        self, values: Mapping[str, str], notes: Notes, spell: Callable[[str], str] = str
    ) -> None:
        self.values = values
        self.notes = notes
        self.spell = spell

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def quote(self, key: str) -> str:
        return f"{self.spell(key)}: {shown(self.values[key])}"

    def refuse(self, key: str, why: str) -> None:
        self.notes.problems.append(f"{self.quote(key)} {why}")

    def warn(self, key: str, why: str) -> None:
        self.notes.warnings.append(f"{self.quote(key)} {why}")

    def value(self, key: str, read: Callable[[str], T]) -> T | None:
        """None if the key is absent, or refused."""
        if key not in self.values:
            return None
        try:
            if len(self.values[key]) > LONGEST_VALUE:
                raise ValueError(f"is too long: write at most {LONGEST_VALUE} characters")
            return read(self.values[key])
        except ValueError as error:
            self.refuse(key, str(error))
            return None

    def choice(self, key: str, *choices: str) -> str | None:
        if key not in self.values:
            return None
        if (word := self.values[key].strip().lower()) in choices:
            return word
        self.refuse(key, f"is not known: write {' or '.join(choices)}, or leave it out")
        return None

    def is_true(self, key: str) -> bool:
        return self.choice(key, "true", "false") == "true"

    def request_and_limit(
        self, resource: str, read: Callable[[str], int]
    ) -> tuple[int | None, int | None]:
        request_key, limit_key = f"{resource}-request", f"{resource}-limit"
        request, limit = self.value(request_key, read), self.value(limit_key, read)
        if limit is not None and request is not None and limit < request:
            self.refuse(
                limit_key, f"is under {self.quote(request_key)}: raise it, or lower the request"
            )
        elif limit == 0:
            self.refuse(limit_key, "allows nothing: raise it, or leave it out")
        return request, limit

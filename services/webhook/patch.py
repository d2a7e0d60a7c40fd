"""JSON Patch steps. Each names only what we own, so fields that we do not know survive."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

Step = dict[str, Any]


class Admission(NamedTuple):
    """The answer for an admitted pod. Each part of admission appends to it."""

    patch: list[Step]
    warnings: list[str]


def add(path: str, value: object) -> Step:
    """Inserts into a list; in an object, sets the member whether or not it is there."""
    return {"op": "add", "path": path, "value": value}


def remove(path: str) -> Step:
    return {"op": "remove", "path": path}


def edit_map(
    path: str, present: Mapping[str, str], wanted: Mapping[str, str], unwanted: Container[str]
) -> list[Step]:
    """A key that is both wanted and unwanted stays."""
    if not present:
        return [add(path, wanted)] if wanted else []
    steps = [remove(_member(path, key)) for key in present if key in unwanted and key not in wanted]
    for key, value in wanted.items():
        if present.get(key) != value:
            steps.append(add(_member(path, key), value))
    return steps


def _member(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"

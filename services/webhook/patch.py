"""JSON Patch steps. Each names only what we own, so fields that we do not know survive."""

from collections.abc import Iterable, Mapping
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


def edit_annotations(
    present: Mapping[str, str], wanted: Mapping[str, str], unwanted: Iterable[str]
) -> list[Step]:
    if not present:
        return [add("/metadata/annotations", wanted)] if wanted else []
    return [remove(_annotation(key)) for key in unwanted] + [
        add(_annotation(key), value) for key, value in wanted.items() if present.get(key) != value
    ]


def _annotation(key: str) -> str:
    return "/metadata/annotations/" + key.replace("~", "~0").replace("/", "~1")

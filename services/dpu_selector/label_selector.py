"""Reads a label selector as kubectl's --selector takes it."""

import re

from gpuweave.shared.api.selectors import Requirement, Selector

_KEY = r"(?P<key>\w[\w./-]*)"
_VALUE = re.compile(r"[\w.-]*", re.ASCII)
_PRESENCE = re.compile(rf"(?P<absent>!?)\s*{_KEY}", re.ASCII)
_EQUALITY = re.compile(rf"{_KEY}\s*(?P<sign>==?|!=)(?P<values>[^,]*)", re.ASCII)
_MEMBERSHIP = re.compile(rf"{_KEY}\s+(?P<sign>in|notin)\s*\((?P<values>[^()]*)\)", re.ASCII)
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")


def parse_selector(text: str) -> Selector:
    """Raises ValueError."""
    terms = _COMMA_OUTSIDE_BRACKETS.split(text) if text.strip() else []
    return tuple(_requirement(term.strip()) for term in terms)


def _requirement(term: str) -> Requirement:
    if match := _PRESENCE.fullmatch(term):
        return Requirement(match["key"], "DoesNotExist" if match["absent"] else "Exists")
    if match := _EQUALITY.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
        values = tuple(value.strip() for value in match["values"].split(","))
        if all(map(_VALUE.fullmatch, values)):
            operator = "NotIn" if match["sign"] in ("!=", "notin") else "In"
            return Requirement(match["key"], operator, values)
    raise ValueError(
        f"cannot read {term!r} in `labelSelector`. Write key=value, key!=value, key, !key, "
        "key in (a,b) or key notin (a,b), with commas between them"
    )

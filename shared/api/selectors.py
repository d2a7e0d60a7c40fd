"""Label and node selectors, and what they match."""

import re
from collections.abc import Mapping

from gpuweave.shared.api.meta import Record

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


class Requirement(Record, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def admits(self, value: str | None) -> bool:
        """`value` is the label's, or None where there is no such label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
                    return False
                difference = int(value) - int(self.values[0])
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


Selector = tuple[Requirement, ...]
"""All must hold, so an empty one matches everything."""


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.admits(labels.get(requirement.key)) for requirement in selector)


class LabelSelector(Record, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def requirements(self) -> Selector:
        equal = (
            Requirement(key, "In", (value,)) for key, value in sorted(self.match_labels.items())
        )
        return (*equal, *self.match_expressions)


class NodeSelectorTerm(Record, frozen=True):
    match_expressions: Selector = ()
    match_fields: Selector = ()

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        """Unlike a label selector, an empty term matches nothing."""
        return (
            bool(self.match_expressions or self.match_fields)
            and selects(self.match_expressions, labels)
            and selects(self.match_fields, {"metadata.name": name})
        )


class NodeSelector(Record, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.selects(name, labels) for term in self.node_selector_terms or ())

"""Label and node selectors, and what they match."""

import re
from collections.abc import Mapping

from gpuweave.shared.api.meta import Record

_INTEGER = re.compile(r"[+-]?\d{1,63}", re.ASCII)
_VALUES_NAMED = 5


class Requirement(Record, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @property
    def negative(self) -> bool:
        return self.operator in ("NotIn", "DoesNotExist")

    def __str__(self) -> str:
        """As kubectl's --selector takes it, with a long list cut short."""
        values = ",".join(self.values[:_VALUES_NAMED]) + ",..." * (len(self.values) > _VALUES_NAMED)
        match self.operator:
            case "Exists" | "DoesNotExist":
                return "!" * self.negative + self.key
            case "Gt" | "Lt":
                return f"{self.key}{'>' if self.operator == 'Gt' else '<'}{values}"
        if len(self.values) == 1:
            return f"{self.key}{'!' * self.negative}={values}"
        return f"{self.key} {self.operator.lower()} ({values})"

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
                if not (_is_int64(value) and _is_int64(self.values[0])):
                    return False
                difference = int(value) - int(self.values[0])
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


def _is_int64(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None and -(1 << 63) <= int(text) < 1 << 63


Selector = tuple[Requirement, ...]
"""All must hold, so an empty one matches everything."""


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.admits(labels.get(requirement.key)) for requirement in selector)


def spelled(selector: Selector) -> str:
    return ",".join(map(str, selector))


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

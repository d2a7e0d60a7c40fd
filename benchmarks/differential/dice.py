"""Seeded draws."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from benchmarks.workload import Object

T = TypeVar("T")


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, items: Sequence[T], least: int = 1, most: int = 2) -> list[T]:
        return self.sample(items, self.randint(least, min(most, len(items))))

    def several(self, make: Callable[[], T]) -> list[T]:
        """Mostly one, else two."""
        return [make() for _ in range(self.choice((1, 1, 2)))]

    def labels(self, choices: dict[str, Sequence[str]], probability: float) -> dict[str, str]:
        return {k: self.choice(values) for k, values in choices.items() if self.chance(probability)}

    def requirement(self, choices: dict[str, Sequence[str]]) -> Object:
        key = self.choice(list(choices))
        operator = self.choice(("In", "In", "NotIn", "Exists", "DoesNotExist"))
        values = self.some(choices[key]) if operator in ("In", "NotIn") else []
        return {"key": key, "operator": operator, "values": values}

    def selector(self, choices: dict[str, Sequence[str]]) -> Object:
        if self.chance(0.1):
            return {}
        key = self.choice(list(choices))
        equal = {"matchLabels": {key: self.choice(choices[key])}}
        if self.chance(0.5):
            return equal
        expressions = {"matchExpressions": self.several(lambda: self.requirement(choices))}
        return expressions | (equal if self.chance(0.2) else {})

"""Amounts as custom resources take them. The API server checks the form, so reading cannot fail."""

import math
from typing import Annotated

from msgspec import Meta

from gpuweave.shared.api.quantity import MIB, parse_quantity

_NUMBER = r"[0-9]{1,9}(\.[0-9]{1,6})?"

Memory = Annotated[
    int | str,
    # A bare number could be bytes, MiB or GiB.
    Meta(
        extra_json_schema={
            "pattern": rf"^(0|{_NUMBER} ?([MGTP]iB?|[MGTP]))$",
            "minimum": 0,
            "maximum": 0,
        }
    ),
]
Number = Annotated[
    int | str, Meta(extra_json_schema={"pattern": f"^{_NUMBER}$", "minimum": 0, "maximum": 10**9})
]


def whole_mib(memory: int | str) -> int:
    return math.floor(parse_quantity(str(memory).replace(" ", "").removesuffix("B")) / MIB)


def thousandths(number: int | str) -> int:
    return math.floor(parse_quantity(str(number)) * 1000)

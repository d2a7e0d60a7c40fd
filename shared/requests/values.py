"""Single values, as people type them.

Each reader raises ValueError with the rest of a sentence that begins with the key and the value.
"""

import math
import re
from fractions import Fraction
from functools import cache

from gpuweave.shared.api.card_models import model_words
from gpuweave.shared.api.gpu_node import MAX_CARDS, MAX_TFLOPS, MAX_VRAM_MIB
from gpuweave.shared.api.quantity import MIB, parse_quantity
from gpuweave.shared.api.request import WHOLE_CARD

LONGEST_VALUE = 1024

_NUMBER_AND_UNIT = re.compile(
    r"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*([A-Za-z%]*)"
)
_OBJECT_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_BINARY_UNIT = re.compile(r"([kmgtpe])ib?")
_LOOSE_UNIT = re.compile(r"([kmgt])b?")
_DECIMAL_UNITS = frozenset("kMGTPE")
_SHARE_UNITS = {"": Fraction(1), "%": Fraction(1, 100), "m": Fraction(1, 1000)}
_TFLOPS_UNITS = frozenset({"", "tflop", "tflops"})
# Only to word the advice for a number with no unit: no card has more GiB than this.
_MOST_LIKELY_GIB = 320


def read_share_milli(text: str) -> int:
    example = "0.25 or 25%"
    written, number, unit = _split(text, example)
    if unit not in _SHARE_UNITS:
        raise ValueError(f"is not a part of a card: write {example}")
    share = number * _SHARE_UNITS[unit]
    if share == 0:
        raise ValueError(f"asks for nothing: write {example}, or leave it out")
    if share > 1:
        advice = f"{written}%" if not unit and number <= 100 else "at most 1 or 100%"
        raise ValueError(f"is more than one card: write {advice}, or set gpu-count for more cards")
    return max(1, math.floor(share * WHOLE_CARD))


def read_vram_mib(text: str) -> int:
    written, number, unit = _split(text, "16Gi or 512Mi")
    if number == 0:
        return 0
    if not unit:
        raise ValueError(f"has no unit: write {_with_likely_unit(written, number)}")
    if binary := _BINARY_UNIT.fullmatch(unit.lower()):
        unit = f"{binary[1].upper()}i"
    elif unit not in _DECIMAL_UNITS:
        raise ValueError(_unit_advice(written, unit))
    mib = math.ceil(number * _mib_in(unit))
    if mib > MAX_VRAM_MIB:
        raise ValueError(
            f"is more than any card has: write the memory of one card, such as 16Gi "
            f"(at most {MAX_VRAM_MIB // 1024}Gi)"
        )
    return mib


@cache
def _mib_in(unit: str) -> Fraction:
    return parse_quantity(f"1{unit}") / MIB


def read_gflops(text: str) -> int:
    example = "a number of TFLOPS, such as 50 or 12.5"
    _, number, unit = _split(text, example)
    if unit == "%":
        raise ValueError(f"is a percentage: write {example}, or ask for a share instead")
    if unit.lower() not in _TFLOPS_UNITS:
        raise ValueError(f"has an unknown unit: write {example}")
    if number > MAX_TFLOPS:
        raise ValueError(f"is more than any card has: write {example} (at most {MAX_TFLOPS})")
    return math.ceil(number * 1000)


def read_count(text: str) -> int:
    example = f"a whole number from 1 to {MAX_CARDS}"
    _, number, unit = _split(text, example)
    if not unit and 0 < number < 1:
        raise ValueError(f"is part of a card: ask for that as a share, or write {example}")
    if unit or number.denominator != 1 or not 1 <= number <= MAX_CARDS:
        raise ValueError(f"is not a number of cards: write {example}")
    return int(number)


def read_number(text: str, example: str) -> Fraction:
    _, number, unit = _split(text, example)
    if unit:
        raise ValueError(f"takes no unit: write {example}")
    return number


def read_whole(text: str, unit: str, most: int) -> int:
    """A whole number in any form that the API server may give it, such as 3k for 3000."""
    try:
        number = parse_quantity(text.strip())
    except ValueError:
        number = None
    if number is None or number.denominator != 1 or not 0 <= number <= most:
        raise ValueError(f"is not a number of {unit}: write a whole number from 0 to {most}")
    return int(number)


def read_mib(text: str) -> int:
    """Memory in a dialect that counts MiB and takes no unit."""
    return read_whole(text, "MiB, such as 4096 for 4Gi", MAX_VRAM_MIB)


def read_name(text: str) -> str:
    if not _OBJECT_NAME.fullmatch(name := text.strip()):
        raise ValueError("is not a name: write that of an object in the pod's own namespace")
    return name


def read_pool_name(text: str) -> str:
    if not _OBJECT_NAME.fullmatch(name := text.strip()):
        raise ValueError("is not a name: write that of one GPUPool, in lower case")
    return name


def read_models(text: str) -> tuple[str, ...]:
    models = read_list(text)
    if not models or not all(map(model_words, models)):
        raise ValueError("does not name a model: write A100 or A100,H100, or leave it out")
    # All the words of an entry must match one card, so these lists would wait for ever.
    if re.search(r"[|;/\n]|\sor\s", text.strip()):
        raise ValueError("is not a list: separate models with commas, as in A100,H100")
    return models


def read_list(text: str) -> tuple[str, ...]:
    """Comma-separated entries, without blanks or repeats."""
    entries = (" ".join(entry.split()) for entry in text.split(","))
    return tuple(dict.fromkeys(entry for entry in entries if entry))


def _split(text: str, example: str) -> tuple[str, Fraction, str]:
    """The number as written, its value, and the unit."""
    match = _NUMBER_AND_UNIT.fullmatch(text.strip())
    try:
        number = parse_quantity(match[1] if match else "")
    except ValueError:
        number = None
    if match is None or number is None:
        raise ValueError(f"{'has a comma' if ',' in text else 'cannot be read'}: write {example}")
    if number < 0:
        raise ValueError(f"is negative: write {example}")
    return match[1], number, match[2]


def _with_likely_unit(written: str, number: Fraction) -> str:
    if number <= _MOST_LIKELY_GIB:
        return f"{written}Gi"
    if number <= MAX_VRAM_MIB:
        return f"{written}Mi"
    return f"{math.ceil(number / MIB)}Mi if it is bytes"


def _unit_advice(written: str, unit: str) -> str:
    if unit == "m":
        return f"means thousandths of a byte to Kubernetes: write {written}Mi"
    if loose := _LOOSE_UNIT.fullmatch(unit.lower()):
        letter = loose[1].upper()
        return (
            f"could count in 1024s or in 1000s: write {written}{letter}i "
            f"(as card sizes are given) or {written}{letter.replace('K', 'k')}"
        )
    return "has an unknown unit: write 16Gi or 512Mi"

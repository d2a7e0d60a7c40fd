"""Single values: each spelling reads as the number that it was written from."""

import math
from decimal import Decimal
from fractions import Fraction

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from opentelemetry.trace import get_current_span

from gpuweave.services.dpu_selector.label_selector import parse_selector
from gpuweave.shared.api.amounts import thousandths, whole_mib
from gpuweave.shared.api.callers import Integrator, caller_of
from gpuweave.shared.api.card_models import BUILT_IN_TFLOPS, ModelTable
from gpuweave.shared.api.gang import GANG, GANG_SIZE, MAX_GANG_SIZE, stated_size
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.provisioning import Duration, seconds_of
from gpuweave.shared.api.quantity import parse_quantity, resource_amount
from gpuweave.shared.api.selectors import Requirement, spelled
from gpuweave.shared.requests.values import read_gflops, read_share_milli, read_vram_mib
from gpuweave.shared.telemetry import is_dropped, parent_context, traceparent_of
from tests.support.properties import examples

SPACES = st.sampled_from(["", " ", "\t", "\u00a0"])
UNITS = {
    "n": 1e-9,
    "u": 1e-6,
    "m": 1e-3,
    "": 1,
    "k": 1e3,
    "M": 1e6,
    "G": 1e9,
    "T": 1e12,
    "P": 1e15,
    "E": 1e18,
    "e3": 1e3,
    "E+2": 100,
    "e-4": 1e-4,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
    "Pi": 2**50,
    "Ei": 2**60,
}


def decimal(number, places):
    return f"{Decimal(number).scaleb(-places):f}"


@given(st.integers(0, 10**15), st.integers(0, 6), st.sampled_from(list(UNITS)))
def test_a_quantity_is_exact(digits, places, unit):
    value = Fraction(digits, 10**places) * Fraction(str(UNITS[unit]))
    text = decimal(digits, places) + unit

    assert parse_quantity(text) == parse_quantity(f"+00{text}") == value
    assert parse_quantity(f"-{text}") == -value
    assert resource_amount("cpu", text) == min(math.ceil(value * 1000), 1 << 52)
    assert resource_amount("memory", text) == min(math.ceil(value), 1 << 52)


@given(st.integers(1, 10**6), SPACES)
def test_a_share_rounds_down_but_never_to_nothing(millionths, space):
    spellings = (
        decimal(millionths, 6),
        f"{space}{decimal(millionths, 4)}{space}%{space}",
        f"{decimal(millionths, 3)}m",
        f"{millionths}e-6",
    )
    assert set(map(read_share_milli, spellings)) == {max(1, millionths // 1000)}


@given(st.integers(1, 999_999), st.sampled_from(["Gi", "GiB", "gi", "GIB"]), SPACES)
def test_asked_amounts_round_up_and_a_quotas_down(milli, unit, space):
    number, mib = decimal(milli, 3), Fraction(milli * 1024, 1000)

    assert read_vram_mib(f"{space}{number}{space}{unit}") == math.ceil(mib)
    assert read_vram_mib(f"{decimal(milli * 1024, 3)}Mi") == math.ceil(mib)
    assert read_vram_mib(f"{number}G") == math.ceil(Fraction(milli * 10**6, 2**20))
    assert whole_mib(f"{number} GiB") == whole_mib(f"{number}Gi") == math.floor(mib)
    assert read_gflops(f"{number}{space}TFLOPS") == thousandths(number) == milli
    assert (read_gflops(f"{number}1"), thousandths(f"{number}9")) == (milli + 1, milli)


@examples(50)
@given(st.permutations("hms"), st.lists(st.integers(0, 999_999), min_size=1, max_size=3))
def test_a_duration_is_the_sum_of_its_parts(units, amounts):
    parts = dict(zip(units, amounts, strict=False))
    text = msgspec.convert("".join(f"{n}{unit}" for unit, n in parts.items()), Duration)

    assert seconds_of(text) == (parts.get("h", 0) * 60 + parts.get("m", 0)) * 60 + parts.get("s", 0)


@examples(50)
@given(st.integers(0, 2 * MAX_GANG_SIZE), st.integers(0, 12), SPACES)
@example(19_999, 8, "")
@example(4, 9, "")
def test_a_gangs_size_is_its_whole_number(size, zeros, space):
    metadata = ObjectMeta(annotations={GANG: "g", GANG_SIZE: f"{space}{'0' * zeros}{size}{space}"})

    if 1 <= size <= MAX_GANG_SIZE:
        assert stated_size(metadata) == size
    else:
        with pytest.raises(ValueError, match="from 1 to 4096"):
            stated_size(metadata)


@examples(50)
@given(st.sampled_from(list(BUILT_IN_TFLOPS)), st.sampled_from(" -_"), st.booleans())
def test_a_model_is_known_however_its_words_are_joined(name, joint, lower):
    model = joint.join(["NVIDIA", *name.split(), "80GB"])

    assert ModelTable().tflops(model.lower() if lower else model) == BUILT_IN_TFLOPS[name]


WORDS = st.sampled_from(["a", "in", "notin", "1", "a.b-c_d"])
KEYS = WORDS | st.just("example.com/zone")
REQUIREMENTS = st.builds(
    Requirement, KEYS, st.sampled_from(["Exists", "DoesNotExist"])
) | st.builds(
    Requirement,
    KEYS,
    st.sampled_from(["In", "NotIn"]),
    st.lists(WORDS | st.just(""), min_size=1, max_size=5).map(tuple),
)


@given(st.lists(REQUIREMENTS, max_size=3).map(tuple))
def test_a_selector_reads_back_as_it_is_shown(selector):
    text = spelled(selector)
    loose = text.replace(",", " , ").replace("(", "( ").replace("=", "= ")

    assert parse_selector(text) == parse_selector(f" {loose} ") == selector


LABELS = st.sampled_from(["a", "all", "team-1", "0"])


@examples(30)
@given(LABELS, st.none() | st.lists(LABELS, min_size=1).map(tuple))
def test_a_subject_names_its_caller(name, namespaces):
    caller = Integrator(name, namespaces)

    assert caller_of(f"{caller.subject_prefix}gpu.allocate") == caller


@examples(30)
@given(st.integers(1, 2**128 - 1), st.integers(1, 2**64 - 1), st.integers(0, 3))
def test_a_traceparent_is_passed_on_as_it_came(trace_id, span_id, flags):
    text = f"00-{trace_id:032x}-{span_id:016x}-{flags:02x}"

    assert traceparent_of(get_current_span(parent_context(text))) == text
    assert is_dropped(text) == (flags % 2 == 0)

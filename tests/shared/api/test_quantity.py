from fractions import Fraction

import pytest

from gpuweave.shared.api.quantity import parse_quantity, resource_amount


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1k", 1000),
        ("1536Mi", 1536 << 20),
        ("107374182400m", Fraction(1 << 30, 10)),
        ("1e3", 1000),
        ("1E", 10**18),
        ("1E-2", Fraction(1, 100)),
        ("8Ei", 1 << 63),
        (".5", Fraction(1, 2)),
        ("-5.", -5),
        ("100n", Fraction(1, 10**7)),
    ],
)
def test_the_whole_grammar_is_read_exactly(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "1K", "1GB", "1 Gi", "Gi", "1e", "1e999", "٣", "1\n", "nan"])
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(ValueError, match="not a Kubernetes quantity"):
        parse_quantity(text)


def test_amounts_round_up_and_never_wrap():
    assert resource_amount("cpu", "0.0001") == 1
    assert resource_amount("memory", "1500m") == 2
    assert resource_amount("memory", "8Ei") == resource_amount("memory", "1e999") > 1 << 50

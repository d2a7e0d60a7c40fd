"""How many examples a property gets, and text that breaks parsers."""

from hypothesis import settings
from hypothesis import strategies as st


def examples(count, **more):
    """`count` in the suite, and as many times more as a longer profile has."""
    return settings(max_examples=count * settings.default.max_examples // 100, **more)


# As long as an annotation can be. A reader that is quadratic in this never ends.
LONG = 250_000
EXTREMES = (
    *("", " ", "\x00", "\n", "-", ".", "0", "-0", "-1", "1_000", "0x10", "1\n", "1/0", "1,5"),
    *("nan", "NaN", "inf", "-Infinity", "1e99", "1e-99", "1e999999999", "1e-999999999"),
    *("\u0663", "\uff11\uff16", "\u00b2", "\u00bd", "1\u00a0Gi", "\ufeff1", "\ud800", "1\udcff"),
    *("9" * 400, "-" + "9" * 400, "9" * 5000, "0" * 5000 + "1", "0." + "0" * 5000 + "1"),
    *("1" * LONG + "!", " " * LONG + "!", "a" * LONG, "a," * (LONG // 2), "1." * (LONG // 2)),
    *("[" * LONG, '{"a":' * 40_000, '"' + '\\"' * (LONG // 2), "null", "[]", "{}", "true"),
)

_PARTS = (
    *"0123456789.,+-eE% /=!()\n",
    *("00", "25", "100", "1000", "Gi", "GiB", "gi", "Mi", "G", "m", "k", "h", "s", "tflops"),
    *("a", "A100", " in ", "notin", "true", "\u0663", "\u00b2"),
)
typed = st.lists(st.sampled_from(_PARTS), max_size=6).map("".join)
"""Near misses of what people write."""
texts = typed | st.text(st.characters(codec=None), max_size=20)

json_values = st.recursive(
    st.sampled_from([None, True, 0, -1, 1, 1 << 70, 1.5, 1e308, "", "a", "1", "\n", [], {}]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2)
    ),
    max_leaves=3,
)


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


def _replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], new)
    return copy


def damaged(document):
    """A sound document in which one value, at any depth, is replaced by any other."""
    places = st.sampled_from(list(_places(document)))
    return st.builds(_replaced, st.just(document), places, json_values)

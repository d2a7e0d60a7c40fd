import pytest

from gpuweave.shared.api.card_models import ModelTable, model_matches


@pytest.mark.parametrize(
    ("wanted", "model", "matches"),
    [
        ("A10", "NVIDIA A10", True),
        ("a10", "NVIDIA A100-SXM4-80GB", False),
        ("A10", "NVIDIA A10G", False),
        ("A100 80GB", "NVIDIA A100-SXM4-80GB", True),
        ("A100-40GB", "NVIDIA A100-SXM4-80GB", False),
        ("-", "NVIDIA A10", False),
    ],
)
def test_models_match_by_whole_words(wanted, model, matches):
    assert model_matches(wanted, model) == matches


@pytest.mark.parametrize(
    ("model", "tflops"),
    [("NVIDIA H100 80GB HBM3", 989), ("NVIDIA H100 PCIe", 756), ("Tesla T4", 65), ("Acme", None)],
)
def test_the_most_specific_entry_wins(model, tflops):
    assert ModelTable().tflops(model) == tflops


def test_an_operators_entry_overrides_and_a_bad_one_spoils_only_itself():
    table = ModelTable({"t4": " 60 ", "A10": "nan", "L4": "fast"})

    assert (table.tflops("Tesla T4"), table.tflops("NVIDIA A10")) == (60, 125)
    assert [problem.split(":")[0] for problem in table.problems] == ["A10", "L4"]

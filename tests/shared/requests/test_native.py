import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.api.request import GpuRequest, decode_requests, encode_request
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.native import AMOUNT_KEYS, read_amounts
from tests.support.properties import examples


def read(values):
    return read_amounts(values, "<{}>".format)


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        *((text, 250) for text in ("0.25", ".25", "25%", " 25 % ", "0.250\n", "250m", "2.5e-1")),
        *((text, 1000) for text in ("1", "1.0", "100%")),
        ("0.3339", 333),
        ("0.9999", 999),
        ("0.29", 290),
        ("0.00001", 1),
    ],
)
def test_a_share_rounds_down_but_never_to_zero(text, milli):
    assert read({"share": text}) == GpuRequest(share_milli=milli)


@pytest.mark.parametrize(
    ("text", "mib"),
    [
        *((t, 16384) for t in ("16Gi", "16GiB", "16gi", " 16 gib ", "16\xa0Gi", "16384Mi")),
        ("16G", 15259),
        ("500M", 477),
        ("1.5Gi", 1536),
        ("0.1Gi", 103),
        ("1Ki", 1),
    ],
)
def test_memory_rounds_up(text, mib):
    assert read({"vram-request": text}) == GpuRequest(vram_mib=mib)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param({"vram-limit": "1Gi"}, {"vram_mib": 1024}, id="memory-limit-alone"),
        pytest.param(
            {"vram-request": "1Gi", "vram-limit": "2Gi"}, {"vram_mib": 2048}, id="larger-memory"
        ),
        pytest.param(
            {"vram-request": "0", "vram-limit": "2Gi"}, {"vram_mib": 2048}, id="zero-under-a-limit"
        ),
        pytest.param({"tflops-request": "12.5 TFLOPS"}, {"gflops": 12500}, id="compute-alone"),
        pytest.param({"tflops-request": "0.0001"}, {"gflops": 1}, id="tiny-compute"),
        pytest.param(
            {"tflops-limit": "10"}, {"gflops": 10000, "gflops_limit": 10000}, id="limit-is-request"
        ),
        pytest.param(
            {"vram-request": "1Gi", "tflops-request": "0", "tflops-limit": "10"},
            {"vram_mib": 1024, "gflops_limit": 10000},
            id="capped-but-unreserved",
        ),
        pytest.param({"gpu-count": " 2 "}, {"count": 2, "share_milli": 1000}, id="count-alone"),
        pytest.param(
            {"gpu-model": "A100,  RTX  4090 ,A100,"},
            {"share_milli": 1000, "models": ("A100", "RTX 4090")},
            id="models-alone",
        ),
    ],
)
def test_keys_combine(values, expected):
    assert read(values) == GpuRequest(**expected)


@pytest.mark.parametrize(
    ("key", "text", "advice"),
    [
        ("share", "25", "write 25%"),
        ("share", "150%", "gpu-count"),
        ("share", "0", "asks for nothing"),
        ("share", "0,5", "has a comma"),
        ("share", "", "write 0.25 or 25%"),
        ("share", "nan", "write 0.25 or 25%"),
        ("share", "4Gi", "write 0.25 or 25%"),
        ("vram-request", "8000", "write 8000Mi"),
        ("vram-request", "16", "write 16Gi"),
        ("vram-request", "17179869184", "write 16384Mi"),
        ("vram-request", "500m", "write 500Mi"),
        ("vram-request", "16GB", "write 16Gi"),
        ("vram-request", "16g", "write 16Gi"),
        ("vram-request", "-1Gi", "is negative"),
        ("vram-request", "8Ei", "more than any card"),
        ("vram-request", "1e999999999Gi", "cannot be read"),
        ("vram-request", "50%", "unknown unit"),
        ("vram-request", "0", "asks for no memory"),
        ("vram-limit", "0Gi", "allows nothing"),
        ("tflops-request", "0", "reserves nothing"),
        ("tflops-request", "50%", "ask for a share"),
        ("tflops-limit", "1e9", "more than any card"),
        ("gpu-count", "0", "from 1 to 64"),
        ("gpu-count", "-1", "from 1 to 64"),
        ("gpu-count", "65", "from 1 to 64"),
        ("gpu-count", "1.5", "from 1 to 64"),
        ("gpu-count", "0.5", "as a share"),
        ("gpu-model", " , ", "write A100"),
        ("gpu-model", "*", "write A100"),
        ("gpu-model", "A100|H100", "with commas"),
    ],
)
def test_a_refusal_gives_the_key_the_value_and_the_fix(key, text, advice):
    with pytest.raises(RequestError) as refusal:
        read({key: text})
    (problem,) = refusal.value.problems
    assert problem.startswith(f"<{key}>: {text!r} ")
    assert advice in problem


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "no GPU is asked for"),
        ({"share": "0.5", "vram-limit": "1Gi"}, "remove either it or <vram-limit>: '1Gi'"),
        ({"vram-request": "2Gi", "vram-limit": "1Gi"}, "'1Gi' is under <vram-request>: '2Gi'"),
        ({"tflops-request": "2", "tflops-limit": "1"}, "'1' is under <tflops-request>: '2'"),
        ({"tflops-request": "0", "tflops-limit": "5"}, "reserves nothing"),
    ],
    ids=["nothing", "share-and-memory", "memory-limit", "compute-limit", "only-a-cap"],
)
def test_keys_that_disagree_are_refused(values, message):
    with pytest.raises(RequestError, match=message):
        read(values)


def test_all_problems_come_at_once_and_long_values_are_cut():
    with pytest.raises(RequestError) as refusal:
        read({"vram-request": "8000", "gpu-count": "two", "gpu-model": "A" * 100_000})
    assert len(refusal.value.problems) == 3
    assert len(str(refusal.value)) < 500


_TYPED = st.from_regex(r"-?[0-9]{1,9}(\.[0-9]{1,5})?(e-?[0-9])? ?(|%|m|Mi|G|Gi|Ti)", fullmatch=True)


@examples(300)
@given(st.dictionaries(st.sampled_from(AMOUNT_KEYS), _TYPED | st.text(), min_size=1, max_size=2))
def test_any_input_is_refused_or_gives_a_request_that_can_be_stored(values):
    try:
        request = read(values)
    except RequestError as error:
        assert any(f"<{key}>" in str(error) for key in values)
    else:
        assert decode_requests(encode_request(request)) == (request,)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.bus.kv import ABSENT, Bucket, StoreUnavailable, WrongRevision, encode_key


@pytest.fixture
async def bucket(bus):
    bucket = Bucket(bus, "test")
    await bucket.open()
    yield bucket
    await bus.nats.jetstream().delete_key_value("test")


async def test_only_the_latest_revision_can_be_replaced(bucket):
    key = encode_key("node", "ip-10..a:b@c *>")
    first = await bucket.write(key, b"1", ABSENT)
    second = await bucket.write(key, b"2", first)

    for stale in (ABSENT, first):
        with pytest.raises(WrongRevision):
            await bucket.write(key, b"3", stale)
    assert await bucket.get(key) == (b"2", second)
    assert await bucket.keys() == [key]


async def test_removal_spares_a_newer_value_and_leaves_no_marker(bucket):
    first = await bucket.write("k", b"1", ABSENT)
    second = await bucket.write("k", b"2", first)

    await bucket.remove("k", first)
    assert await bucket.get("k") == (b"2", second)
    await bucket.remove("k", second)
    assert await bucket.keys() == []


async def test_a_missing_bucket_is_an_outage_and_not_a_conflict(bus):
    with pytest.raises(StoreUnavailable):
        await Bucket(bus, "never-made").write("k", b"", ABSENT)


@given(st.text(max_size=4), st.text(max_size=4))
def test_different_parts_give_different_keys_of_one_token_each(a, b):
    tokens = encode_key(a, b).split(".")

    assert len(tokens) == 2
    assert all(tokens)
    assert (tokens[0] == tokens[1]) == (a == b)

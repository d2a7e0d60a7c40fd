import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.holds.book import Book, Hold, HoldKey

GROUPS, NAMESPACES, IDS, NAMES = "gh", "mn", "abcd", ["", "p", "q"]
holds = st.builds(
    Hold,
    *map(st.sampled_from, (["pod", "admission", "claim"], NAMESPACES, IDS, GROUPS)),
    st.integers(0, 3),
    st.sampled_from(NAMES),
)


@given(st.lists(st.tuples(st.booleans(), holds), max_size=40))
def test_the_book_agrees_with_a_plain_list_of_holds(steps):
    book, model, told = Book(), {}, []
    book.observers.append(told.append)
    for keep, hold in steps:
        old = model.pop(hold.key, None)
        told.clear()
        if keep:
            model[hold.key] = hold
            book.put(hold)
        else:
            book.drop(hold.key)

        changed = {old, model.get(hold.key)} - {None} if old != model.get(hold.key) else set()
        assert {h.group for h in told} == {h.group for h in changed}
        assert book.leased == {key: h for key, h in model.items() if h.kind != "pod"}
        assert set(book.expired("claim", 0)) == {h for h in model.values() if h.kind == "claim"}
        for group in GROUPS:
            members = [h for h in model.values() if h.group == group]
            assert set(book.holders(group)) == set(members)
            assert set(book.numbers(group)) == {h.number for h in members}
            assert book.lowest_free(group) == min({*range(5)} - {h.number for h in members})
            for name in NAMES:
                others = {
                    h.number for h in members if not name or (h.namespace, h.pod) != ("m", name)
                }
                shareable = {h.number for h in members} - others
                assert book.namesakes_number(group, "m", name) == min(shareable, default=None)


def hold(kind, id_, number=0, **fields):
    return Hold(kind, "n", id_, "g", number, **fields)


def test_a_pod_takes_over_from_its_admission_without_the_number_being_free_in_between():
    book, taken = Book(), []
    book.put(hold("admission", "tag"))
    book.observers.append(lambda _: taken.append(list(book.numbers("g"))))

    book.see_pod("uid", HoldKey("n", "tag"), hold("pod", "uid"))

    assert taken == [[0], [0]]
    assert list(book.holders("g")) == [hold("pod", "uid")]


@pytest.mark.parametrize(
    ("kind", "namespace", "stays"),
    [("admission", "n", False), ("admission", "other", True), ("claim", "n", True)],
    ids=["its-admission", "another-namespace", "a-claim-of-that-id"],
)
def test_a_tag_ends_only_its_own_admission(kind, namespace, stays):
    book = Book()
    book.put(hold(kind, "tag"))
    book.see_pod("uid", HoldKey(namespace, "tag"), None)
    assert bool(book.holds) == stays


def test_restoring_lets_pods_win_and_then_the_latest_taker():
    book = Book()
    book.put(hold("pod", "uid", 0, pod="db-0"))
    stored = [
        hold("claim", "overtaken", 0),
        hold("admission", "namesake", 0, pod="db-0"),
        hold("claim", "earlier", 1, taken_at=1),
        hold("claim", "later", 1, taken_at=2),
        hold("admission", "arrived", 2),
        hold("admission", "waiting", 3),
    ]

    book.restore(stored, {HoldKey("n", "arrived")})

    assert {h.id for h in book.holds.values()} == {"uid", "namesake", "later", "waiting"}

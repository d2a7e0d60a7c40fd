from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.api.gpu_messages import ListRequest
from gpuweave.shared.bus.paging import Pages

KEYS = st.sampled_from("abcdefgh")


@given(st.sets(KEYS), st.lists(st.one_of(KEYS, st.integers(0, 2)), min_size=20, max_size=60))
def test_readers_who_take_turns_each_see_once_what_stays_while_they_read(items, steps):
    pages, readers = Pages(), {}
    for step in steps:
        if isinstance(step, str):
            items ^= {step}
            for _, _, stayed, existed in readers.values():
                stayed.discard(step)
                existed.add(step)
            continue
        cursor, seen, stayed, existed = readers.pop(step, ("", [], set(items), set(items)))
        request = ListRequest(limit=1 + step % 2, cursor=cursor)
        page, cursor = pages.page({key: key for key in items}.items, request)
        seen += page
        if cursor:
            readers[step] = cursor, seen, stayed, existed
        else:
            assert seen == sorted(set(seen))
            assert stayed <= set(seen) <= existed


def test_a_list_is_made_once_for_its_pages_and_is_kept_apart_from_others_and_not_for_long():
    now, made = 0, []
    pages = Pages(lambda: now)

    def page(namespace, cursor):
        def keyed():
            made.append(namespace)
            return [(key, namespace + key) for key in "4321"]

        return pages.page(keyed, ListRequest(limit=1, cursor=cursor, namespace=namespace))

    assert [page("a", ""), page("b", "")] == [(["a1"], "1"), (["b1"], "1")]
    assert [page("a", "1"), page("b", "1")] == [(["a2"], "2"), (["b2"], "2")]
    assert made == ["a", "b"]
    now = 60
    assert [page("a", "2"), page("a", "3")] == [(["a3"], "3"), (["a4"], "")]
    assert made == ["a", "b", "a"]

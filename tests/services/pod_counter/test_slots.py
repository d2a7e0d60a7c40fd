from hypothesis import given
from hypothesis import strategies as st

from gpuweave.services.pod_counter.slots import free_slot, settled_count
from gpuweave.shared.holds.book import Book, Hold, HoldKey

steps = st.tuples(
    st.sampled_from(["admit", "admit", "store", "expire", "delete"]),
    st.sampled_from(["", "", "db-0", "db-1"]),
    st.integers(0, 4),
)


@given(st.lists(steps, min_size=20, max_size=60))
def test_no_slot_is_given_twice_or_over_the_limit_and_none_is_withheld(steps):
    """The model is an API server: it stores pods in any order, and one of each name."""
    book, admitted, live = Book(), [], []
    for serial, (action, name, n) in enumerate(steps):
        if action == "admit":
            # Pods that could all be live together, with this one among them.
            together = {(pod or id_, slot) for id_, pod, slot in admitted + live}
            slots = {slot for _, slot in together}
            needed = len(slots) + (not name or all(pod != name for pod, _ in together))
            slot = free_slot(book, "owner", n, "ns", name)
            assert (slot is not None) == (needed <= n)
            if slot is not None:
                assert all(pod == name for pod, other in together if other == slot)
                book.put(Hold("admission", "ns", str(serial), "owner", slot, name))
                admitted.append((str(serial), name, slot))
        elif action == "delete" and live:
            id_, _, _ = live.pop(n % len(live))
            book.see_pod(id_, HoldKey("ns", id_), None)
        elif action != "delete" and admitted:
            id_, pod, slot = admitted.pop(n % len(admitted))
            if action == "expire" or (pod and any(pod == other for _, other, _ in live)):
                book.drop(HoldKey("ns", id_))
            else:
                book.see_pod(id_, HoldKey("ns", id_), Hold("pod", "ns", id_, "owner", slot, pod))
                live.append((id_, pod, slot))
        assert len({slot for _, _, slot in live}) == len(live) == settled_count(book, "owner")

from hypothesis import given
from hypothesis import strategies as st

from gpuweave.services.port_allocator.choice import CLUSTER, Chooser
from gpuweave.shared.holds.book import Book, Hold

# One range for both scopes, as holders from before a change of the settings can make it.
PORTS = range(10, 16)
steps = st.tuples(
    st.sampled_from([CLUSTER, CLUSTER, "n1", "n2", None, None]),
    st.frozensets(st.sampled_from(PORTS), max_size=2),
    st.integers(0, 9),
)


@given(st.lists(steps, min_size=20, max_size=60))
def test_the_choice_is_the_free_port_that_was_given_up_longest_ago(steps):
    book, held, freed_at = Book(), [], {}
    chooser = Chooser(book)
    for serial, (group, in_use, pick) in enumerate(steps):
        if group is None:
            if held:
                hold = held.pop(pick % len(held))
                book.drop(hold.key)
                freed_at[hold.number] = serial
            continue
        taken = {h.number for h in held if h.group == group or CLUSTER in (group, h.group)}
        free = [port for port in PORTS if port not in taken | in_use]
        port = chooser.choose(group, PORTS, in_use)
        assert port == min(free, key=lambda port: freed_at.get(port, -1), default=None)
        if port is not None:
            held.append(Hold("claim", "ns", str(serial), group, port))
            book.put(held[-1])

"""The indexes against a plain reading of each term, while pods come and go."""

import gc
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpuweave.shared.api.selectors import Requirement, selects
from gpuweave.shared.placement.demand import Demand
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.indexes.pods import Pods
from gpuweave.shared.placement.indexes.terms import Terms
from gpuweave.shared.placement.relations import Relations, Term
from tests.support.properties import examples
from tests.support.rules import ALL_NODES, away, chosen, listening, on, pod, spread, term, zoned

NAMESPACE_LABELS = {"red": {"x": "1"}, "green": {"x": "2", "y": "1"}, "blue": {}}

keys, values = st.sampled_from("xy"), st.sampled_from(["1", "2", ""])
namespaces = st.sampled_from(sorted(NAMESPACE_LABELS))
labels = st.dictionaries(keys, values)
requirements = st.builds(
    Requirement, keys, st.sampled_from(["In", "NotIn"]), st.tuples(values, values)
) | st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]))
selectors = st.lists(requirements, max_size=3).map(tuple)
terms = st.builds(
    Term,
    st.sampled_from(["zone", "host"]),
    selectors,
    st.lists(namespaces, max_size=2).map(tuple),
    st.none() | selectors,
)
ids = st.sampled_from("pqrst")
holders = st.builds(
    lambda id_, node, namespace, labels, wishes: Holder(
        id_, node, namespace, labels=labels, relations=Relations(preferred=tuple(wishes))
    ),
    ids,
    st.sampled_from([*sorted(ALL_NODES), "gone"]),
    namespaces,
    labels,
    st.lists(st.tuples(terms, st.integers(1, 9)), max_size=2),
)


class Preferred(Terms):
    def weighted(self, relations):
        return relations.preferred


def meets(rule, namespace, labels):
    return rule.covers(namespace, NAMESPACE_LABELS[namespace]) and selects(rule.selector, labels)


@examples(150)
@given(st.lists(holders | ids, min_size=4, max_size=10), terms, namespaces, labels)
def test_both_indexes_stay_exact(steps, query, namespace, labels):
    fleet = zoned()
    fleet.facts.namespace_labels |= NAMESPACE_LABELS
    pods, wishes = fleet.index(Pods), fleet.index(Preferred)
    demand = Demand(namespace=namespace, labels=tuple(labels.items()))
    for step in steps:
        if isinstance(step, Holder):
            fleet.add(step)
        else:
            fleet.remove(step)
        counts, weights = [0] * fleet.size, {}
        for held in fleet.holders.values():
            row = fleet.nodes[held.node].row
            counts[row] += meets(query, held.namespace, held.labels)
            for wish, weight in held.relations.preferred:
                if meets(wish, namespace, labels):
                    weights.setdefault(wish.topology_key, np.zeros(fleet.size))[row] += weight

        assert pods.per_node(pods.selected(query)).tolist() == counts
        found = {f.topology_key: wishes.weight_per_node(f) for f in wishes.selecting(demand)}
        np.testing.assert_equal(found, weights)


def test_pods_and_selectors_that_have_gone_leave_nothing():
    fleet = zoned()

    def churn(numbers):
        for number in numbers:
            app = f"app-{number}"
            spec = away(term(app, "host")) | spread(labelSelector={"matchLabels": {app: "x"}})
            spec |= {"containers": [listening(1 + number)], "namespace": app}
            held = on(chosen(fleet, pod(app, **spec)), app, **spec)
            fleet.add(held)
            fleet.remove(held.id)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = churn(range(100)), churn(range(100, 600))
    finally:
        tracemalloc.stop()

    assert after - before < 500 * 40

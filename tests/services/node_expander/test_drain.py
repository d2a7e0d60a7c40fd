import pytest
from msgspec import convert

from gpuweave.services.node_expander.drain import within_budgets
from gpuweave.shared.api.budget import Budget
from gpuweave.shared.api.pod import Pod


def pod(app="web", namespace="default", phase="Running"):
    metadata = {"namespace": namespace, "labels": {"app": app}}
    return convert({"metadata": metadata, "spec": {}, "status": {"phase": phase}}, Pod)


CASES = {
    "two-under-one-budget": (pod(), False),
    "another-app": (pod(app="db"), True),
    "another-namespace": (pod(namespace="other"), True),
    "not-started": (pod(phase="Pending"), True),
}


@pytest.mark.parametrize(("second", "expected"), CASES.values(), ids=CASES)
def test_a_budget_must_allow_all_its_pods_at_once(second, expected):
    budget = {
        "metadata": {"namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}},
        "status": {"disruptionsAllowed": 1},
    }
    assert within_budgets([pod(), second], [convert(budget, Budget)]) == expected

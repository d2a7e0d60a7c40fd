"""The fields of a PodDisruptionBudget that we read."""

from gpuweave.shared.api.meta import Kind, KubeObject, Record
from gpuweave.shared.api.selectors import LabelSelector

BUDGETS = Kind("policy/v1", "poddisruptionbudgets")


class BudgetSpec(Record, frozen=True):
    selector: LabelSelector | None = None


class BudgetStatus(Record, frozen=True):
    disruptions_allowed: int = 0


class Budget(KubeObject, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()

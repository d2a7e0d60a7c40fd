"""What the rules need to know of the cluster, besides its nodes and their holders."""

from gpuweave.shared.api.budget import Budget
from gpuweave.shared.api.gang import GangKey
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.quota import Limit
from gpuweave.shared.placement.scope import Scope
from gpuweave.shared.placement.volumes.storage import Storage


class Facts:
    def __init__(self) -> None:
        self.namespace_labels: dict[str, dict[str, str]] = {}
        self.storage = Storage()
        self.budgets: dict[str, Budget] = {}
        self.gang_members: dict[GangKey, dict[str, Pod]] = {}
        """By UID, in every phase and of every scheduler."""
        self.limits: dict[str, dict[str, Limit]] = {}
        """By namespace, then title."""
        self.native_gpus: dict[str, dict[str, tuple[int, Scope]]] = {}
        """By namespace, then UID: the nvidia.com/gpu of each unfinished pod, bound or not."""
        self.pod_group_sizes: dict[GangKey, int] = {}

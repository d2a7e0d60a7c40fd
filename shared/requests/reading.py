"""What a pod asks of us, whichever dialect it is written in."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from gpuweave.shared.api.pool import GpuPoolSpec
from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.api.quota import QuotaDefaults
from gpuweave.shared.api.request import Requests


class Context(NamedTuple):
    """All that reading depends on, besides the pod."""

    enrolled: bool = False
    """Whether the pod's namespace is labelled gpuweave.io/enabled=true."""
    schedulers: Collection[str] = ()
    """Other schedulers' names whose pods the operator gives to us."""
    profile: Callable[[str], ProfileSpec | None] = lambda name: None
    defaults: QuotaDefaults = QuotaDefaults()
    pool: Callable[[str], GpuPoolSpec | None] = lambda name: None


class Asked(NamedTuple):
    """What one dialect makes of a pod."""

    source: str
    """A key and its value, by which a message can name the dialect."""
    requests: Requests


class Client(NamedTuple):
    """A pod that gets a connection to a worker, and no card."""

    keeps_scheduler: bool
    remote: Requests = ()
    """What the worker of a TensorFusion remote-mode pod is to ask for."""


class Reading(NamedTuple):
    requests: Requests = ()
    """Empty for a pod that we place but give no card."""
    taken_resources: frozenset[str] = frozenset()
    """Resource names that the requests stand for, to be removed from every container."""
    annotations: Mapping[str, str] = {}
    """To write, so that reading our own output gives the same again."""
    qos: str | None = None
    enabled_replicas: int | None = None
    port_name: str | None = None
    """The container port that is to get an automatic host port."""
    needs_dpu: bool = False
    warnings: tuple[str, ...] = ()
    client: Client | None = None

    @property
    def demands(self) -> Requests:
        """What is asked for, by the pod or by a worker in its place."""
        return self.client.remote if self.client else self.requests

    @property
    def keeps_scheduler(self) -> bool:
        return self.client is not None and self.client.keeps_scheduler

"""What the controller reports of a pool, and the prices from which it reckons cost."""

from gpuweave.shared.api.meta import Condition, Record


class Pricing(Record, frozen=True):
    pass


class GpuPoolStatus(Record, frozen=True):
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()

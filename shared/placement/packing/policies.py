"""The policies, by their public names."""

from collections.abc import Callable, Mapping

from gpuweave.shared.placement.packing.best_fit import BestFit
from gpuweave.shared.placement.packing.policy import Policy

DEFAULT_POLICY = "best-fit"
POLICIES: Mapping[str, Callable[[], Policy]] = {"best-fit": BestFit}

"""The policies, by their public names."""

from collections.abc import Callable, Mapping

from gpuweave.shared.placement.packing.best_fit import BestFit
from gpuweave.shared.placement.packing.pack import Pack
from gpuweave.shared.placement.packing.policy import Policy
from gpuweave.shared.placement.packing.spread import Spread

DEFAULT_POLICY = "pack"
POLICIES: Mapping[str, Callable[[], Policy]] = {"pack": Pack, "best-fit": BestFit, "spread": Spread}

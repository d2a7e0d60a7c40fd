"""The scale of the preferences that a pod or a node states.

The weights are kube-scheduler's. Each is above 1, the span of the packing policy's costs.
"""

import numpy as np

from gpuweave.shared.placement.fleet import Floats

TAINT_WEIGHT = 3.0
WEIGHT = 2.0


def normalised(penalties: Floats, slack: float = 0) -> Floats:
    """From 0 for the lowest to 1 for the highest. `slack` makes small differences count less."""
    above = penalties - penalties.min()
    span = float(above.max())
    return above / (span + slack) if span else np.zeros(len(penalties))

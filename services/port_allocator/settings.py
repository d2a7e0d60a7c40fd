"""port-allocator's settings."""

import re
from itertools import combinations

from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.holds.desk import HoldSettings

_RANGES = ("cluster_ports", "per_node_ports", "service_node_ports")


class PortSettings(HoldSettings, frozen=True):
    """Each range includes both ends. The defaults also keep clear of Linux's ephemeral ports."""

    cluster_ports: str = "20000-27999"
    per_node_ports: str = "28000-29999"
    service_node_ports: str = "30000-32767"
    """The API server's --service-node-port-range, which the others must keep clear of."""

    def __post_init__(self) -> None:
        for first, second in combinations(_RANGES, 2):
            a, b = self.ports(first), self.ports(second)
            if a.start < b.stop and b.start < a.stop:
                raise GpuweaveError(
                    f"{self.shown(first)} overlaps {self.shown(second)}: move them apart"
                )

    def ports(self, setting: str) -> range:
        ends = re.fullmatch(r"([0-9]{1,5})\s*-\s*([0-9]{1,5})", getattr(self, setting))
        if ends is None or not 1 <= int(ends[1]) <= int(ends[2]) <= 65535:
            raise GpuweaveError(
                f"{self.shown(setting)} is not a range of ports: write the first and the last, "
                "from 1 to 65535, as in 20000-27999"
            )
        return range(int(ends[1]), int(ends[2]) + 1)

    def shown(self, setting: str) -> str:
        return f"GPUWEAVE_{setting.upper()}={getattr(self, setting)!r}"

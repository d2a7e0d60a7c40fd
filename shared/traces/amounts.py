"""The two columns that nodes and pods have in common."""

from gpuweave.shared.api.quantity import MIB
from gpuweave.shared.traces.table import Row

_MOST = 1_000_000_000


def cpu_and_memory(row: Row) -> dict[str, int]:
    return {
        "cpu": row.number("cpu_milli", 0, _MOST, ": 1000 is one core"),
        "memory": row.number("memory_mib", 0, _MOST, ": the unit is MiB") * MIB,
    }

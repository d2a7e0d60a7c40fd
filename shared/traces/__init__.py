"""Node and pod lists as CSV, in the columns of Alibaba's 2023 GPU trace."""

from gpuweave.shared.traces.nodes import read_nodes
from gpuweave.shared.traces.pods import TracePod, read_pods
from gpuweave.shared.traces.table import TraceError

__all__ = ["TraceError", "TracePod", "read_nodes", "read_pods"]

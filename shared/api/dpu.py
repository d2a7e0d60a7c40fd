"""The fields of NVIDIA DPF's DPU and DPUNode that we read."""

from gpuweave.shared.api.meta import Condition, Kind, KubeObject, Record

DPF_VERSION = "provisioning.dpu.nvidia.com/v1alpha1"
DPUS = Kind(DPF_VERSION, "dpus")
DPU_NODES = Kind(DPF_VERSION, "dpunodes")
PREFERRED_DPU = "storage.nvidia.com/preferred-dpu"


class DpuSpec(Record, frozen=True):
    dpu_node_name: str = ""
    node_name: str = ""
    """DPF 24.10 has no DPUNode, and names the Node here."""
    dpu_device_name: str = ""
    serial_number: str = ""
    pci_address: str = ""


class DpuStatus(Record, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class Dpu(KubeObject, frozen=True):
    spec: DpuSpec = DpuSpec()
    status: DpuStatus = DpuStatus()

    @property
    def trouble(self) -> str:
        """Why it cannot be used. Empty if it is ready."""
        if self.metadata.deletion_timestamp:
            return "being deleted"
        if self.status.phase != "Ready":
            return self.status.phase or "no phase yet"
        failing = (c for c in self.status.conditions if c.type == "Ready" and c.status != "True")
        return next((f"its Ready condition is {c.status}" for c in failing), "")


class DpuNodeStatus(Record, frozen=True):
    kube_node_ref: str = ""


class DpuNode(KubeObject, frozen=True):
    status: DpuNodeStatus = DpuNodeStatus()

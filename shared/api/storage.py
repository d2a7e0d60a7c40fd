"""The fields of claims, volumes, classes and the CSI objects that we read."""

from typing import Any

from msgspec import field

from gpuweave.shared.api.meta import Kind, KubeObject, ObjectMeta, Record
from gpuweave.shared.api.quantity import resource_amount
from gpuweave.shared.api.selectors import LabelSelector, NodeSelector

_GROUP = "storage.k8s.io/v1"
VOLUME_CLAIMS = Kind("v1", "persistentvolumeclaims")
VOLUMES = Kind("v1", "persistentvolumes")
STORAGE_CLASSES = Kind(_GROUP, "storageclasses")
CSI_NODES = Kind(_GROUP, "csinodes")
CSI_DRIVERS = Kind(_GROUP, "csidrivers")
STORAGE_CAPACITIES = Kind(_GROUP, "csistoragecapacities")
ATTACHMENTS = Kind(_GROUP, "volumeattachments")

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


def _bytes(quantity: str) -> int:
    return resource_amount("storage", quantity)


class Phase(Record, frozen=True):
    phase: str = ""


class _Terms(Record, frozen=True):
    """What a claim asks for and a volume offers."""

    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""


def _class_name(metadata: ObjectMeta, terms: _Terms) -> str:
    return metadata.annotations.get(_BETA_CLASS, terms.storage_class_name)


class ClaimResources(Record, frozen=True):
    requests: dict[str, str] = {}


class ClaimSpec(_Terms, frozen=True):
    resources: ClaimResources = ClaimResources()
    selector: LabelSelector | None = None
    volume_name: str = ""


class VolumeClaim(KubeObject, frozen=True):
    spec: ClaimSpec
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return _class_name(self.metadata, self.spec)

    @property
    def quantity(self) -> str:
        return self.spec.resources.requests.get("storage", "0")

    @property
    def size(self) -> int:
        return _bytes(self.quantity)

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations

    @property
    def selected_node(self) -> str | None:
        return self.metadata.annotations.get(SELECTED_NODE)


class ClaimReference(Record, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def names(self, claim: VolumeClaim) -> bool:
        return self.key == claim.metadata.key and self.uid in ("", claim.metadata.uid)


class VolumeAffinity(Record, frozen=True):
    required: NodeSelector | None = None


class CsiSource(Record, frozen=True):
    driver: str
    volume_handle: str


class VolumeSpec(_Terms, frozen=True):
    capacity: dict[str, str] = {}
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity | None = None
    csi: CsiSource | None = None
    aws_elastic_block_store: dict[str, Any] | None = None
    azure_disk: dict[str, Any] | None = None
    cinder: dict[str, Any] | None = None
    gce_persistent_disk: dict[str, Any] | None = None
    portworx_volume: dict[str, Any] | None = None


class Volume(KubeObject, frozen=True):
    spec: VolumeSpec
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return _class_name(self.metadata, self.spec)

    @property
    def size(self) -> int:
        return _bytes(self.spec.capacity.get("storage", "0"))

    @property
    def available(self) -> bool:
        return (
            self.spec.claim_ref is None
            and self.status.phase == "Available"
            and not self.metadata.deletion_timestamp
        )


class TopologyRequirement(Record, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Record, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(KubeObject, frozen=True):
    provisioner: str
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class AttachLimit(Record, frozen=True):
    count: int | None = None


class NodeDriver(Record, frozen=True):
    name: str
    allocatable: AttachLimit = AttachLimit()


class CsiNodeSpec(Record, frozen=True):
    drivers: tuple[NodeDriver, ...] | None = None


class CsiNode(KubeObject, frozen=True):
    spec: CsiNodeSpec = CsiNodeSpec()


class CsiDriverSpec(Record, frozen=True):
    storage_capacity: bool = False


class CsiDriver(KubeObject, frozen=True):
    spec: CsiDriverSpec = CsiDriverSpec()


class StorageCapacity(KubeObject, frozen=True):
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: str | None = None
    maximum_volume_size: str | None = None

    @property
    def largest_volume(self) -> int:
        return _bytes(self.maximum_volume_size or self.capacity or "0")


class AttachmentSource(Record, frozen=True):
    volume_name: str = field(default="", name="persistentVolumeName")


class AttachmentSpec(Record, frozen=True):
    attacher: str
    node_name: str
    source: AttachmentSource


class Attachment(KubeObject, frozen=True):
    spec: AttachmentSpec


STORAGE_KINDS: dict[Kind, type[KubeObject]] = {
    STORAGE_CLASSES: StorageClass,
    CSI_DRIVERS: CsiDriver,
    CSI_NODES: CsiNode,
    STORAGE_CAPACITIES: StorageCapacity,
    VOLUMES: Volume,
    VOLUME_CLAIMS: VolumeClaim,
    ATTACHMENTS: Attachment,
}

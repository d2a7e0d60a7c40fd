"""The volume types built into Kubernetes whose disks a CSI driver attaches."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuweave.shared.api.storage import VolumeSpec


class Handle(NamedTuple):
    """One volume, as an attach limit counts it."""

    driver: str
    id: str


class Plugin(NamedTuple):
    name: str
    source: str
    """The field of a pod's volume."""
    attribute: str
    """That of a VolumeSpec."""
    id_field: str
    driver: str
    zone_label: str = ""
    """The label by which the driver tells a node's zone."""

    def handle(self, source: Mapping[str, Any]) -> Handle:
        disk = str(source.get(self.id_field, ""))
        return Handle(self.driver, disk.rpartition("/")[2] if disk.startswith("aws://") else disk)


PLUGINS = (
    Plugin(
        "kubernetes.io/aws-ebs",
        "awsElasticBlockStore",
        "aws_elastic_block_store",
        "volumeID",
        "ebs.csi.aws.com",
        "topology.ebs.csi.aws.com/zone",
    ),
    Plugin(
        "kubernetes.io/gce-pd",
        "gcePersistentDisk",
        "gce_persistent_disk",
        "pdName",
        "pd.csi.storage.gke.io",
        "topology.gke.io/zone",
    ),
    Plugin(
        "kubernetes.io/cinder",
        "cinder",
        "cinder",
        "volumeID",
        "cinder.csi.openstack.org",
        "topology.cinder.csi.openstack.org/zone",
    ),
    Plugin("kubernetes.io/azure-disk", "azureDisk", "azure_disk", "diskURI", "disk.csi.azure.com"),
    Plugin(
        "kubernetes.io/portworx-volume",
        "portworxVolume",
        "portworx_volume",
        "volumeID",
        "pxd.portworx.com",
    ),
)

_DRIVERS = {plugin.name: plugin.driver for plugin in PLUGINS}


def driver_of(provisioner: str) -> str:
    return _DRIVERS.get(provisioner, provisioner)


def plugin_of(spec: VolumeSpec) -> Plugin | None:
    return next((plugin for plugin in PLUGINS if getattr(spec, plugin.attribute)), None)


def handle_of(spec: VolumeSpec) -> Handle | None:
    if spec.csi:
        return Handle(spec.csi.driver, spec.csi.volume_handle)
    plugin = plugin_of(spec)
    return plugin.handle(getattr(spec, plugin.attribute)) if plugin else None

"""Storage objects as a user writes them, and a way to put them into a Storage."""

import msgspec

from gpuweave.shared.api import storage as api

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
DRIVER = "disks.example.com"

KINDS = {
    "StorageClass": api.STORAGE_CLASSES,
    "CSIDriver": api.CSI_DRIVERS,
    "CSINode": api.CSI_NODES,
    "CSIStorageCapacity": api.STORAGE_CAPACITIES,
    "PersistentVolume": api.VOLUMES,
    "PersistentVolumeClaim": api.VOLUME_CLAIMS,
    "VolumeAttachment": api.ATTACHMENTS,
}
NAMESPACED = (api.VOLUME_CLAIMS, api.STORAGE_CAPACITIES)


def _object(kind, name, metadata=None, **body):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, **body}


def storage_class(name="local", provisioner=api.NO_PROVISIONER, *, zones=(), waits=True):
    terms = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in zones]
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    return _object(
        "StorageClass",
        name,
        provisioner=provisioner,
        volumeBindingMode=mode,
        allowedTopologies=terms,
    )


def volume(name, gib=10, *, on=None, key=HOST, of="local", metadata=None, phase=None, **spec):
    """`on` has the values, separated by spaces, that the node's label `key` may have."""
    if on:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": on.split()}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    defaults = {
        "capacity": {"storage": f"{gib}Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of,
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }
    status = {"phase": phase or "Available"}
    return _object("PersistentVolume", name, metadata, spec=defaults | spec, status=status)


def claim(name="data", gib=10, *, of="local", metadata=None, phase="Pending", **spec):
    defaults = {
        "resources": {"requests": {"storage": f"{gib}Gi"}},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of,
    }
    metadata = {"namespace": "default", **(metadata or {})}
    status = {"phase": phase}
    return _object("PersistentVolumeClaim", name, metadata, spec=defaults | spec, status=status)


def bound(name="data", *, modes=("ReadWriteOnce",), owner=None, **fields):
    """A claim and its volume, which takes `fields`."""
    metadata = {"annotations": {api.BIND_COMPLETED: "yes"}}
    if owner:
        reference = {"kind": "Pod", "name": owner, "uid": owner, "controller": True}
        metadata["ownerReferences"] = [reference]
    reference = {"namespace": "default", "name": name}
    return [
        claim(name, metadata=metadata, phase="Bound", volumeName=f"pv-{name}", accessModes=modes),
        volume(f"pv-{name}", phase="Bound", claimRef=reference, **fields),
    ]


def csi_node(name, limit, driver=DRIVER, *, migrated=""):
    entry = {"name": driver, "nodeID": name, "allocatable": {"count": limit}}
    metadata = {"annotations": {api.MIGRATED_PLUGINS: migrated}}
    return _object("CSINode", name, metadata, spec={"drivers": [entry]})


def csi_driver(*, reports_capacity=True):
    return _object("CSIDriver", DRIVER, spec={"storageCapacity": reports_capacity})


def capacity(node, gib, *, of="fast", **fields):
    body = {
        "storageClassName": of,
        "capacity": f"{gib}Gi",
        "nodeTopology": {"matchLabels": {HOST: node}},
    }
    return _object("CSIStorageCapacity", f"{of}-{node}", {"namespace": "default"}, **body | fields)


def attachment(volume_name, node):
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return _object("VolumeAttachment", f"{volume_name}-{node}", spec=spec)


def mounts(*claims):
    """For a pod's `volumes`."""
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def read(raw):
    metadata = {"uid": f"uid-{raw['metadata']['name']}", **raw["metadata"]}
    return msgspec.convert(raw | {"metadata": metadata}, api.STORAGE_KINDS[KINDS[raw["kind"]]])


def store(fleet, *objects):
    for raw in objects:
        fleet.facts.storage.change(None, read(raw))
    return fleet

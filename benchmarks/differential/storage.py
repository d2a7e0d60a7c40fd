"""Random storage: classes, volumes, attach limits, and claims for pods to mount."""

from benchmarks.differential import nodes
from benchmarks.differential.dice import Dice
from benchmarks.workload import ZONE, Object
from gpuweave.shared.api.meta import Kind

CLAIMS = Kind("v1", "persistentvolumeclaims")
VOLUMES = Kind("v1", "persistentvolumes")
_CLASSES = Kind("storage.k8s.io/v1", "storageclasses")
_CSI_NODES = Kind("storage.k8s.io/v1", "csinodes")
_DRIVER = "disk.example.com"
_SIZES = ("1Gi", "2Gi", "4Gi")


class RandomStorage:
    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._claims: dict[str, list[str]] = {}
        self.objects: list[tuple[Kind, Object]] = []
        zones = {"matchLabelExpressions": [{"key": ZONE, "values": dice.some(nodes.ZONES)}]}
        self._add_class("static", "kubernetes.io/no-provisioner")
        self._add_class("anywhere", _DRIVER)
        self._add_class("zonal", _DRIVER, allowedTopologies=[zones])
        self._add_class("immediate", _DRIVER, volumeBindingMode="Immediate")
        for number in range(4):
            self._add_volume(f"spare-{number}", dice.choice(("static", "static", "zonal")))
        for name in nodes.NODE_NAMES:
            driver: Object = {"name": _DRIVER, "nodeID": name}
            if dice.chance(0.7):
                driver["allocatable"] = {"count": dice.choice((1, 1, 2))}
            if dice.chance(0.9):
                node = {"metadata": {"name": name}, "spec": {"drivers": [driver]}}
                self.objects.append((_CSI_NODES, node))

    def mount(self, pod: Object, *, bound: bool) -> None:
        """Gives the pod claims: new ones, or those that another pod of its namespace has."""
        dice, namespace = self._dice, pod["metadata"]["namespace"]
        known = self._claims.setdefault(namespace, [])

        def claim() -> str:
            if known and dice.chance(0.35):
                return dice.choice(known)
            known.append(name := f"claim-{len(self.objects)}")
            self._add_claim(namespace, name, bound=bound or dice.chance(0.4))
            return name

        pod["spec"]["volumes"] = [
            {"name": name, "persistentVolumeClaim": {"claimName": name}}
            for name in dict.fromkeys(dice.several(claim))
        ]

    def _add_class(self, name: str, provisioner: str, **fields: object) -> None:
        waiting = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
        self.objects.append((_CLASSES, {"metadata": {"name": name}, **waiting, **fields}))

    def _add_claim(self, namespace: str, name: str, bound: bool) -> None:
        dice = self._dice
        mode = "ReadWriteOncePod" if dice.chance(0.3) else "ReadWriteOnce"
        storage_class = dice.choice(("static", "static", "anywhere", "zonal", "zonal", "immediate"))
        metadata: Object = {"name": name, "namespace": namespace}
        spec = {
            "accessModes": [mode],
            "storageClassName": storage_class,
            "resources": {"requests": {"storage": dice.choice(_SIZES)}},
        }
        if bound:
            reference = dict(metadata)
            self._add_volume(name, storage_class, accessModes=[mode], claimRef=reference)
            spec["volumeName"] = name
            metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        claim = {"metadata": metadata, "spec": spec}
        self.objects.append((CLAIMS, claim | ({"status": {"phase": "Bound"}} if bound else {})))

    def _add_volume(self, name: str, storage_class: str, **fields: object) -> None:
        dice = self._dice
        labels = {ZONE: "__".join(dice.some(nodes.ZONES))} if dice.chance(0.3) else {}
        spec = {
            "capacity": {"storage": dice.choice(_SIZES)},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage_class,
            "csi": {"driver": _DRIVER, "volumeHandle": name},
            **fields,
        }
        if dice.chance(0.5):
            terms = dice.several(
                lambda: {"matchExpressions": [dice.requirement(nodes.NODE_LABELS)]}
            )
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
        volume = {
            "metadata": {"name": name, "labels": labels},
            "spec": spec,
            "status": {"phase": "Bound" if "claimRef" in fields else "Available"},
        }
        self.objects.append((VOLUMES, volume))

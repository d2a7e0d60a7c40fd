"""CPU time of a decision for a pod with a claim. Run `python -m benchmarks.volumes`.

No cluster: after each decision, the changes that the watches would bring are applied directly.
"""

import time
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gpuweave.shared.api import storage as api
from gpuweave.shared.api.meta import KubeObject
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.placement.decide import Placement, place
from gpuweave.shared.placement.demand import demand_of
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import pod_holder
from gpuweave.shared.placement.machine import Machine
from gpuweave.shared.placement.pool_policies import PoolPolicies

T = TypeVar("T", bound=KubeObject)

NODES = 1000
HOST, ZONE, DRIVER = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "disks.example.com"
CASES = {"no claim": 5000, "local": NODES, "zonal": 5000, "bound": 5000, "provisioned": 5000}


def _make(type_: type[T], name: str, **body: Any) -> T:
    namespace = "default" if type_ in (Pod, api.VolumeClaim) else ""
    metadata = {"name": name, "uid": name, "namespace": namespace}
    return msgspec.convert({"metadata": metadata, **body}, type_)


def _volume(name: str, key: str, value: str) -> api.Volume:
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    spec = {
        "storageClassName": "disks",
        "capacity": {"storage": "10Gi"},
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return _make(api.Volume, name, spec=spec, status={"phase": "Available"})


def _bind(fleet: Fleet, key: str, volume: api.Volume) -> None:
    storage = fleet.facts.storage
    claim, name = storage.claims[key], volume.metadata.name
    reference = api.ClaimReference("default", claim.metadata.name)
    taken = replace(volume, spec=replace(volume.spec, claim_ref=reference))
    storage.change(storage.volumes.get(name), taken)
    metadata = replace(claim.metadata, annotations={api.BIND_COMPLETED: "yes"})
    storage.change(claim, api.VolumeClaim(metadata, replace(claim.spec, volume_name=name)))


def _cluster(case: str) -> Fleet:
    fleet = Fleet()
    provisioner = DRIVER if case == "provisioned" else api.NO_PROVISIONER
    mode = "WaitForFirstConsumer"
    objects: list[KubeObject] = [
        _make(api.StorageClass, "disks", provisioner=provisioner, volumeBindingMode=mode),
        _make(api.CsiDriver, DRIVER, spec={"storageCapacity": True}),
    ]
    for number in range(NODES):
        name = f"n{number}"
        labels = {HOST: name, ZONE: f"z{number % 3}"}
        fleet.set_machine(name, Machine(name, {"pods": 110}, labels=labels))
        drivers = [{"name": DRIVER, "allocatable": {"count": 25}}]
        space = {"capacity": "1Ti", "nodeTopology": {"matchLabels": {HOST: name}}}
        objects.append(_make(api.CsiNode, name, spec={"drivers": drivers}))
        objects.append(_make(api.StorageCapacity, name, storageClassName="disks", **space))
    spec = {"storageClassName": "disks", "resources": {"requests": {"storage": "10Gi"}}}
    for number in range(CASES[case]):
        objects.append(_make(api.VolumeClaim, f"c{number}", spec=spec))
        if case == "local":
            objects.append(_volume(f"v{number}", HOST, f"n{number}"))
        elif case == "zonal":
            objects.append(_volume(f"v{number}", ZONE, f"z{number % 3}"))
    for item in objects:
        fleet.facts.storage.change(None, item)
    for number in range(CASES[case]) if case == "bound" else ():
        _bind(fleet, f"default/c{number}", _volume(f"v{number}", HOST, f"n{number % NODES}"))
    return fleet


def _carry_out(fleet: Fleet, pod: Pod, placement: Placement) -> None:
    fleet.add(pod_holder(pod, placement.node, (), placement.volumes))
    for choice in placement.volumes:
        existing = fleet.facts.storage.volumes.get(choice.volume)
        _bind(fleet, choice.claim, existing or _volume(choice.claim_uid, HOST, placement.node))
    fleet.add(pod_holder(pod, placement.node))


def milliseconds_a_pod(case: str) -> float:
    fleet, policy, spent = _cluster(case), PoolPolicies(), 0.0
    for number in range(CASES[case]):
        volumes = [{"persistentVolumeClaim": {"claimName": f"c{number}"}}] * (case != "no claim")
        pod = _make(Pod, f"p{number}", spec={"volumes": volumes})
        started = time.process_time()
        placement = place(fleet, demand_of(pod), policy)
        spent += time.process_time() - started
        assert placement is not None
        _carry_out(fleet, pod, placement)
    return 1000 * spent / CASES[case]


if __name__ == "__main__":
    for case, pods in CASES.items():
        print(f"{case:12} {pods} pods on {NODES} nodes: {milliseconds_a_pod(case):.2f} ms a pod")

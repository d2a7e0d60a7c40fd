"""Asks Karpenter for machines, and gives them back."""

from contextlib import suppress
from typing import Any

from gpuweave.shared.api import names
from gpuweave.shared.api.karpenter import (
    CAPACITY_TYPE,
    CLAIM_LABEL,
    INSTANCE_TYPE,
    NODE_CLAIMS,
    NodeClaim,
    NodeRequirement,
    fixed_labels,
)
from gpuweave.shared.api.node import MANAGED, PLUGIN
from gpuweave.shared.api.pool import GpuPool
from gpuweave.shared.api.provisioning import GpuNodeClaim, GpuNodeClass
from gpuweave.shared.kube.client import Conflict, Kube, NotFound
from gpuweave.shared.kube.lease import Leadership


def requirements_of(node_class: GpuNodeClass, instance_type: str) -> tuple[NodeRequirement, ...]:
    given = node_class.spec.karpenter.requirements
    # Left open, Karpenter prefers spot machines, which can vanish under a pod.
    on_demand = () if any(r.key == CAPACITY_TYPE for r in given) else ("on-demand",)
    return (
        NodeRequirement(INSTANCE_TYPE, "In", (instance_type,)),
        *(NodeRequirement(CAPACITY_TYPE, "In", (value,)) for value in on_demand),
        *given,
    )


def given_labels(pool: GpuPool, node_class: GpuNodeClass) -> dict[str, str]:
    """With these the node is in its pool, and is ours before a device plugin can start there."""
    selector = pool.spec.node_selector
    return {
        **node_class.spec.labels,
        **(selector.match_labels if selector else {}),
        names.POOL: pool.metadata.name,
        MANAGED: "true",
        PLUGIN: "false",
    }


def expected_labels(pool: GpuPool, node_class: GpuNodeClass, instance_type: str) -> dict[str, str]:
    fixed = fixed_labels(requirements_of(node_class, instance_type))
    return {"kubernetes.io/os": "linux", **fixed, **given_labels(pool, node_class)}


def node_claim_for(claim: GpuNodeClaim, pool: GpuPool, node_class: GpuNodeClass) -> dict[str, Any]:
    """It asks for no nvidia.com/gpu: Karpenter would wait for ever for the node to show some."""
    name = claim.metadata.name
    owner = {"apiVersion": names.API_VERSION, "kind": "GPUNodeClaim", "controller": True}
    return {
        "apiVersion": NODE_CLAIMS.api_version,
        "kind": "NodeClaim",
        "metadata": {
            "name": name,
            "labels": {**given_labels(pool, node_class), CLAIM_LABEL: name},
            # Karpenter copies them to the Node.
            "annotations": {names.BOUGHT_FOR: claim.metadata.annotations.get(names.BOUGHT_FOR, "")},
            "ownerReferences": [{**owner, "name": name, "uid": claim.metadata.uid}],
        },
        "spec": {
            "nodeClassRef": node_class.spec.karpenter.node_class_ref,
            "requirements": requirements_of(node_class, claim.spec.instance_type),
            "taints": node_class.spec.taints,
            "expireAfter": "Never",
        },
    }


class Karpenter:
    def __init__(self, kube: Kube, leadership: Leadership) -> None:
        self._kube = kube
        self._leadership = leadership

    async def launch(self, node_claim: dict[str, Any]) -> None:
        await self._leadership.held()
        with suppress(Conflict):
            await self._kube.create(NODE_CLAIMS.path(), node_claim)

    async def find(self, name: str) -> NodeClaim | None:
        found = await self._kube.find(NODE_CLAIMS.path(name=name), NodeClaim)
        return found if found and CLAIM_LABEL in found.metadata.labels else None

    async def terminate(self, node_claim: NodeClaim) -> None:
        metadata = node_claim.metadata
        await self._leadership.held()
        with suppress(Conflict, NotFound):
            only_it = {"preconditions": {"uid": metadata.uid}}
            await self._kube.delete(NODE_CLAIMS.path(name=metadata.name), only_it)

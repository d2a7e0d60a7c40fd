"""All that gpuweave stores: where it lies, and the struct that reads it."""

from gpuweave.shared.api.egpu import EGPUS, Egpu
from gpuweave.shared.api.gpu import GPUS, Gpu
from gpuweave.shared.api.gpu_cluster import GPU_CLUSTERS, GpuCluster
from gpuweave.shared.api.gpu_node import GPU_NODES, GpuNode
from gpuweave.shared.api.karpenter import NODE_CLAIMS
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.node import NODES
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.pool import GPU_POOLS, TEMPLATES, GpuPool, SchedulingConfigTemplate
from gpuweave.shared.api.profile import PROFILES, WorkloadProfile
from gpuweave.shared.api.provisioning import (
    GPU_NODE_CLAIMS,
    NODE_CLASSES,
    GpuNodeClaim,
    GpuNodeClass,
)
from gpuweave.shared.api.quota import GPU_QUOTAS, GpuQuota
from gpuweave.shared.api.workload import CONNECTIONS, WORKLOADS, GpuConnection, GpuWorkload

REPLICA_SETS = Kind("apps/v1", "replicasets")

# Each owner comes before what it owns.
KINDS = {
    "GPUCluster": (GPU_CLUSTERS, GpuCluster),
    "SchedulingConfigTemplate": (TEMPLATES, SchedulingConfigTemplate),
    "GPUNodeClass": (NODE_CLASSES, GpuNodeClass),
    "GPUPool": (GPU_POOLS, GpuPool),
    "GPUNodeClaim": (GPU_NODE_CLAIMS, GpuNodeClaim),
    "NodeClaim": (NODE_CLAIMS, None),
    "Node": (NODES, None),
    "GPUNode": (GPU_NODES, GpuNode),
    "GPU": (GPUS, Gpu),
    "GPUResourceQuota": (GPU_QUOTAS, GpuQuota),
    "WorkloadProfile": (PROFILES, WorkloadProfile),
    "EGPU": (EGPUS, Egpu),
    "GPUWorkload": (WORKLOADS, GpuWorkload),
    "ReplicaSet": (REPLICA_SETS, None),
    "Pod": (PODS, None),
    "GPUConnection": (CONNECTIONS, GpuConnection),
}

BUCKETS = {
    "gpuweave-ledger": "gpu-allocator",
    "gpuweave-pod-counter": "pod-counter",
    "gpuweave-pod-counter-owners": "pod-counter",
    "gpuweave-port-allocator": "port-allocator",
    "gpuweave-cost": "controller",
}


async def stored_values(world, name):
    async with world.bucket(BUCKETS[name], name) as bucket:
        entries = {key: await bucket.get(key) for key in sorted(await bucket.keys())}
    return {key: entry.value for key, entry in entries.items() if entry}


async def answers(world):
    """What the services say that they hold."""
    owner = (await world.get(REPLICA_SETS.path("default", "web")))["metadata"]["uid"]
    asked = {"gpu.list": {}, "ports.list": {}, "counter.get": {"owner": owner}}
    return {subject: (await world.ask(subject, body))["items"] for subject, body in asked.items()}

"""CustomResourceDefinitions, generated from the structs."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from gpuweave.shared.api.egpu import EGPUS, Egpu
from gpuweave.shared.api.gpu import GPUS, Gpu
from gpuweave.shared.api.gpu_cluster import GPU_CLUSTERS, GpuCluster
from gpuweave.shared.api.gpu_node import GPU_NODES, GpuNode
from gpuweave.shared.api.meta import Kind, KubeObject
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

Schema = dict[str, Any]

_TOTALS = (
    ("Nodes", "integer", ".status.nodes"),
    ("Cards", "integer", ".status.cards"),
    ("MiB", "integer", ".status.capacity.vramMiB"),
    ("VirtualMiB", "integer", ".status.virtualCapacity.vramMiB"),
    ("GrantedMiB", "integer", ".status.granted.vramMiB"),
)


def definitions() -> list[Schema]:
    return [
        _definition(
            "GPUNode",
            GPU_NODES,
            GpuNode,
            [
                ("Model", "string", ".spec.gpus[0].model"),
                ("MiB", "integer", ".spec.gpus[0].vramMiB"),
                _condition("DriverReady"),
                _condition("CardsUsable"),
            ],
        ),
        _definition(
            "GPUPool",
            GPU_POOLS,
            GpuPool,
            [
                *_TOTALS,
                ("Template", "string", ".spec.schedulingConfigTemplate"),
                _condition("Ready"),
                _condition("Overlap"),
            ],
        ),
        _definition(
            "GPUCluster",
            GPU_CLUSTERS,
            GpuCluster,
            [("Pools", "integer", ".status.pools"), *_TOTALS, _condition("Ready")],
        ),
        _definition(
            "GPU",
            GPUS,
            Gpu,
            [
                ("Model", "string", ".status.model"),
                ("Pool", "string", ".status.pool"),
                ("State", "string", ".status.state"),
                ("MiB", "integer", ".status.vramMiB"),
                ("GrantedMiB", "integer", ".status.grantedVramMiB"),
                ("Holders", "integer", ".status.holderCount"),
            ],
        ),
        _definition(
            "GPUNodeClass",
            NODE_CLASSES,
            GpuNodeClass,
            [("NodeClass", "string", ".spec.karpenter.nodeClassRef.name")],
        ),
        _definition(
            "GPUNodeClaim",
            GPU_NODE_CLAIMS,
            GpuNodeClaim,
            [
                ("Pool", "string", ".spec.pool"),
                ("Type", "string", ".spec.instanceType"),
                ("Phase", "string", ".status.phase"),
                ("Node", "string", ".status.nodeName"),
            ],
        ),
        _definition(
            "SchedulingConfigTemplate",
            TEMPLATES,
            SchedulingConfigTemplate,
            [("Policy", "string", ".spec.policy")],
        ),
        _definition(
            "GPUResourceQuota",
            GPU_QUOTAS,
            GpuQuota,
            [
                ("VRAM", "string", ".status.used.vram"),
                ("GPUs", "string", ".status.used.gpus"),
                ("Used%", "integer", ".status.usedPercent"),
                _condition("Alert"),
            ],
            scope="Namespaced",
        ),
        _definition(
            "WorkloadProfile", PROFILES, WorkloadProfile, [_condition("Valid")], scope="Namespaced"
        ),
        _definition(
            "EGPU",
            EGPUS,
            Egpu,
            [
                ("Node", "string", ".spec.nodeName"),
                ("GPU", "string", ".spec.gpu"),
                ("QGPUMemory", "string", ".spec.resources.capacity.QGPUMemory"),
                ("QGPUCore", "string", ".spec.resources.capacity.QGPUCore"),
                _condition("Ready"),
            ],
            scope="Namespaced",
        ),
        _definition(
            "GPUWorkload",
            WORKLOADS,
            GpuWorkload,
            [
                ("Desired", "integer", ".spec.replicas"),
                ("Updated", "integer", ".status.updatedReplicas"),
                ("Ready", "integer", ".status.readyReplicas"),
                ("State", "string", '.status.conditions[?(@.type=="Ready")].reason'),
            ],
            scope="Namespaced",
            scales=True,
        ),
        _definition(
            "GPUConnection",
            CONNECTIONS,
            GpuConnection,
            [
                ("Workload", "string", ".spec.workload"),
                ("Worker", "string", ".status.worker"),
                ("Address", "string", ".status.address"),
                ("State", "string", '.status.conditions[?(@.type=="Ready")].reason'),
            ],
            scope="Namespaced",
        ),
    ]


def _condition(type_: str) -> tuple[str, str, str]:
    return type_, "string", f'.status.conditions[?(@.type=="{type_}")].status'


def _definition(
    name: str,
    kind: Kind,
    struct: type[KubeObject],
    columns: Sequence[tuple[str, str, str]],
    scope: str = "Cluster",
    scales: bool = False,
) -> Schema:
    group, version = kind.api_version.split("/")
    (root,), components = msgspec.json.schema_components([struct], ref_template="{name}")
    schema = _structural(root, components)
    schema["description"] = inspect.getdoc(struct)
    schema["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    schema["required"].remove("metadata")
    # An object with no spec has one writer, which can then create it in one call.
    splits_status = {"spec", "status"} <= schema["properties"].keys()
    subresources: Schema = {"status": {}} if splits_status else {}
    if scales:
        subresources["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{group}",
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": name, "plural": kind.plural, "categories": ["gpuweave"]},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "subresources": subresources,
                    "schema": {"openAPIV3Schema": schema},
                    "additionalPrinterColumns": [
                        {"name": title, "type": type_, "jsonPath": path}
                        for title, type_, path in (
                            *columns,
                            ("Age", "date", ".metadata.creationTimestamp"),
                        )
                    ],
                }
            ],
        },
    }


def _structural(schema: Schema, components: Schema) -> Schema:
    """JSON Schema as the API server takes it: no references, no unions, no null."""
    schema = dict(schema)
    if "$ref" in schema:
        target = components[schema.pop("$ref")]
        schema = {**{k: v for k, v in target.items() if k != "description"}, **schema}
    if "anyOf" in schema:
        options = [option for option in schema.pop("anyOf") if option != {"type": "null"}]
        if len(options) == 1:
            return _structural(options[0] | schema, components)
        schema["x-kubernetes-int-or-string"] = True
    schema.pop("title", None)
    if "enum" in schema:
        schema["type"] = "string"
    if schema.get("default", ...) in (None, ()):
        del schema["default"]
    if schema.get("required") == []:
        del schema["required"]
    if "properties" in schema:
        schema["properties"] = {
            name: _structural(child, components) for name, child in schema["properties"].items()
        }
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            schema[keyword] = _structural(schema[keyword], components)
    return schema

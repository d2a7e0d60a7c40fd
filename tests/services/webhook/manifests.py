"""Pods as users write them, and ways to submit them."""

import json
import uuid
from contextlib import asynccontextmanager

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.quota import GPU_QUOTAS

VOID = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}
MARKER = {names.MARKER_RESOURCE: "1"}
PRIVILEGED = {"privileged": True}


def container(name="main", **fields):
    return {"name": name, "image": "example", **fields}


def manifest(asks=None, *, name="pod", annotations=None, labels=None, **spec):
    """`asks` holds gpuweave's annotations by their short names."""
    annotations = {names.PREFIX + k: v for k, v in (asks or {}).items()} | (annotations or {})
    metadata = {"name": name, "annotations": annotations, "labels": labels}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": {"containers": [container()], **spec},
    }


def resource(kind, name, spec):
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def asking(resources, name="main", **fields):
    """A container as the API server fills it in: what it limits, it also requests."""
    return container(name, resources={"limits": {**resources}, "requests": {**resources}}, **fields)


def gpu_pod(**options):
    return manifest({"vram-request": "4Gi"}, **options)


def from_grant(container_name, variable, source=None):
    path = f"metadata.annotations['{container_name}.env.gpuweave.io/{source or variable}']"
    return {"name": variable, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}


def device_variables(spec_of_container):
    return [entry for entry in spec_of_container["env"] if entry["name"] == VOID["name"]]


class Pods:
    """The pods of one namespace."""

    def __init__(self, kube, namespace):
        self.kube = kube
        self.namespace = namespace
        self.warnings = ""
        """What the API server passed on with the last create."""

    def path(self, name="", subresource=""):
        return PODS.path(self.namespace, name, subresource)

    async def create(self, pod, dry_run=False):
        query = {"dryRun": "All"} if dry_run else None
        body = json.dumps(pod).encode()
        async with self.kube.open("POST", self.path(), body, query, "application/json", 30) as r:
            self.warnings = " ".join(r.headers.getall("Warning", []))
            return await r.json()

    async def get(self, name="pod"):
        return await self.kube.get(self.path(name), dict)


@asynccontextmanager
async def own_namespace(kube, labels=None):
    name = f"admission-{uuid.uuid4().hex[:8]}"
    await kube.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    try:
        yield Pods(kube, name)
    finally:
        await kube.delete(PODS.path(name), {"gracePeriodSeconds": 0})
        await kube.delete(GPU_QUOTAS.path(name))

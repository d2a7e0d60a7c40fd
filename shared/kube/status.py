"""Writes the status of a custom resource."""

from gpuweave.shared.api.meta import Kind, ObjectMeta
from gpuweave.shared.kube.client import JSON_PATCH, Conflict, Kube, NotFound


async def replace_status(kube: Kube, kind: Kind, seen: ObjectMeta, status: object) -> bool:
    """False if the object has changed or gone since it was `seen`, which a watch will tell."""
    steps = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": seen.resource_version},
        {"op": "add", "path": "/status", "value": status},
    ]
    try:
        await kube.patch(kind.path(seen.namespace, seen.name, "status"), steps, JSON_PATCH)
    except (Conflict, NotFound):
        return False
    return True

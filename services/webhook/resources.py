"""Takes out the resources that a request stands for, and puts the marker in their place."""

from gpuweave.services.webhook.patch import Step, add, edit_map
from gpuweave.services.webhook.pod import NO_RESOURCES, ReviewedContainer, ReviewedSpec
from gpuweave.shared.api.names import MARKER_RESOURCE
from gpuweave.shared.requests.reading import Reading

_MARKER = {MARKER_RESOURCE: "1"}


def resource_steps(spec: ReviewedSpec, reading: Reading) -> list[Step]:
    """A QoS class depends on CPU and memory alone, so these steps never change it."""
    marked = _marked(spec, reading)
    unwanted = reading.taken_resources | {MARKER_RESOURCE}
    steps = []
    for path, container in spec.container_paths():
        wanted = _MARKER if container is marked else {}
        resources = container.resources
        if wanted and resources is NO_RESOURCES:
            steps.append(add(f"{path}/resources", {"requests": wanted, "limits": wanted}))
        elif wanted or not unwanted.isdisjoint(resources.requests | resources.limits):
            # The API server refuses an extended resource whose request and limit differ.
            steps += edit_map(f"{path}/resources/requests", resources.requests, wanted, unwanted)
            steps += edit_map(f"{path}/resources/limits", resources.limits, wanted, unwanted)
    return steps


def _marked(spec: ReviewedSpec, reading: Reading) -> ReviewedContainer | None:
    if not (reading.requests and spec.containers):
        return None
    granted = reading.requests[0].containers
    return next((c for c in spec.containers if c.name in granted), spec.containers[0])

"""The keys for a gradual rollout and a host port, which TensorFusion spells as we do."""

from gpuweave.shared.api.pod import Pod
from gpuweave.shared.requests.fields import Fields
from gpuweave.shared.requests.keys import ENABLED_REPLICAS, HOST_PORT, PORT_NAME
from gpuweave.shared.requests.values import read_whole

_MOST_REPLICAS = 2**31 - 1


def read_enabled_replicas(fields: Fields) -> int | None:
    return fields.value(ENABLED_REPLICAS, lambda text: read_whole(text, "pods", _MOST_REPLICAS))


def read_port_name(fields: Fields, pod: Pod) -> str | None:
    """The container port that is to get an automatic host port."""
    if HOST_PORT not in fields:
        if PORT_NAME in fields:
            fields.refuse(PORT_NAME, f"does nothing alone: add {fields.spell(HOST_PORT)}: auto")
        return None
    fields.choice(HOST_PORT, "auto")
    sidecars = (container for container in pod.spec.init_containers if container.is_sidecar)
    present = [
        port.name
        for container in (*pod.spec.containers, *sidecars)
        for port in container.ports
        if port.name
    ]
    advice = (
        f"write one of {', '.join(present[:20])}" if present else "give a container port a name"
    )
    name = fields.values.get(PORT_NAME, "").strip()
    if PORT_NAME not in fields:
        fields.refuse(HOST_PORT, f"needs {fields.spell(PORT_NAME)}: {advice}")
    elif name not in present:
        fields.refuse(PORT_NAME, f"is not a port of this pod: {advice}")
    elif present.count(name) > 1:
        fields.refuse(PORT_NAME, "is a port of several containers: rename all but one")
    return name

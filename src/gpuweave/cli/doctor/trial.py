"""The pod that doctor tries: the least that asks for a card, and fit for the restricted profile."""

from typing import Any

from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.names import PREFIX
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube

# NVIDIA's runtime brings nvidia-smi, which needs only glibc.
DEFAULT_IMAGE = "ubuntu:24.04"
CONTAINER = "probe"

_NOBODY = 65534
# A ResourceQuota may demand them.
_RESOURCES = {"cpu": "100m", "memory": "128Mi"}


def trial_pod(image: str = DEFAULT_IMAGE, node: str | None = None) -> dict[str, Any]:
    container = {
        "name": CONTAINER,
        "image": image,
        "command": ["nvidia-smi", "-L"],
        "resources": {"requests": _RESOURCES, "limits": _RESOURCES},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    spec: dict[str, Any] = {
        "containers": [container],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    if node:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}
        spec["tolerations"] = [{"operator": "Exists", "effect": "NoSchedule"}]
    metadata = {
        "generateName": "gpuweave-probe-",
        # A service mesh's sidecar would keep the pod from ending.
        "labels": {"sidecar.istio.io/inject": "false"},
        "annotations": {f"{PREFIX}vram-request": "64Mi"},
    }
    return {"metadata": metadata, "spec": spec}


async def admit(kube: Kube, namespace: str, pod: dict[str, Any]) -> ReviewedPod:
    """A dry run."""
    reply = await kube.create(PODS.path(namespace), pod, query={"dryRun": "All"})
    return decode_json(reply, ReviewedPod)

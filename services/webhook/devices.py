"""Ways to a card that go round the grant."""

import posixpath
import re
from collections.abc import Iterable

from gpuweave.services.webhook.pod import ReviewedContainer, ReviewedPod
from gpuweave.shared.requests.errors import shown

# NVIDIA's runtime reads these two before it reads NVIDIA_VISIBLE_DEVICES.
_CDI_ANNOTATION = "cdi.k8s.io/"
_DEVICE_LIST = re.compile(r"(/var)?/run/nvidia-container-devices(/.*)?", re.DOTALL)

_HOLDS_CARDS = re.compile(r"/|/dev|/dev/(nvidia|dri(/|$)|char(/|$)).*", re.DOTALL)

_ADVICE = "remove it, and ask for what you need with gpuweave.io/ annotations"


def device_problems(pod: ReviewedPod) -> list[str]:
    spec = pod.spec
    problems = [
        f"the annotation {shown(key)} names devices outside the grant: {_ADVICE}"
        for key in pod.metadata.annotations
        if _CDI_ANNOTATION in key
    ]
    for volume in spec.volumes:
        path = volume.get("hostPath", {}).get("path")
        if path and _HOLDS_CARDS.fullmatch(_plain(path)):
            problems.append(
                f"the hostPath {shown(path)} holds cards outside the grant: mount a narrower "
                f"path, or {_ADVICE}"
            )
    return problems + mount_problems((*spec.init_containers, *spec.containers))


def mount_problems(containers: Iterable[ReviewedContainer]) -> list[str]:
    return [
        f"the mount at {shown(mount.mount_path)} in container {shown(container.name)} names "
        f"cards outside the grant: {_ADVICE}"
        for container in containers
        for mount in container.volume_mounts
        if "nvidia" in mount.mount_path and _DEVICE_LIST.fullmatch(_plain(mount.mount_path))
    ]


def privileged(containers: Iterable[ReviewedContainer]) -> list[str]:
    """What to say of each privileged container."""
    return [
        f"container {container.name!r} is privileged, so it sees every card of its node, "
        "whatever the pod is granted"
        for container in containers
        if container.security_context.privileged
    ]


def _plain(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))

"""Makes a grant's limits bind inside its containers, through HAMi-core or MPS.

Pure and idempotent. Its steps go last in a patch, since the init container shifts the others.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuweave.services.webhook.environment import NO_CARDS, from_annotation
from gpuweave.services.webhook.patch import Admission, Step, add
from gpuweave.services.webhook.pod import EnvVar, ReviewedContainer, ReviewedSpec
from gpuweave.shared.api.grant import MPS_MEMORY_LIMIT, MPS_THREAD_LIMIT, MPS_VOLUME
from gpuweave.shared.api.request import WHOLE_CARD, Requests

CAPS_CONFIG_MAP = "gpuweave-caps"

_HAMI = "gpuweave-hami-core"
_HAMI_FOLDER = "/gpuweave/hami-core"
# HAMi-core keeps its lock here, whatever it is told.
_HAMI_STATE = "/tmp/vgpulock"
# HAMi's own image gives the library a version suffix.
_COPY_LIBRARY = (
    f'for file in "$0"*; do cp "$file" {_HAMI_FOLDER}/libvgpu.so && '
    f"echo {_HAMI_FOLDER}/libvgpu.so > {_HAMI_FOLDER}/ld.so.preload; exit; done"
)
_MPS_PIPES = "/gpuweave/mps"
_RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "runAsUser": 65534,
    "seccompProfile": {"type": "RuntimeDefault"},
}

Object = dict[str, Any]


class Caps(NamedTuple):
    hami_core_image: str = ""
    hami_core_library: str = ""
    mps_directory: str = ""

    @classmethod
    def read(cls, data: Mapping[str, str]) -> "Caps":
        """From the ConfigMap."""
        return cls(
            data.get("hamiCoreImage", "").strip(),
            data.get("hamiCoreLibrary", "").strip() or "/k8s-vgpu/lib/nvidia/libvgpu.so",
            data.get("mpsDirectory", "").strip(),
        )


def add_caps(admission: Admission, spec: ReviewedSpec, requests: Requests, caps: Caps) -> None:
    """Expects every container to have an `env` by now. A whole card needs no cap."""
    if not (caps.hami_core_image or caps.mps_directory):
        return
    sharing = {name for r in requests if r.share_milli != WHOLE_CARD for name in r.containers}
    containers = {path: one for path, one in spec.container_paths() if one.name in sharing}
    if not containers:
        return
    for path, container in containers.items():
        _equip(admission, path, container, caps)
    volumes: list[Object] = []
    if caps.hami_core_image:
        volumes.append({"name": _HAMI, "emptyDir": {}})
    if caps.mps_directory:
        source = {"path": caps.mps_directory, "type": "Directory"}
        volumes.append({"name": MPS_VOLUME, "hostPath": source})
    present = {volume.get("name") for volume in spec.volumes}
    missing = [volume for volume in volumes if volume["name"] not in present]
    admission.patch.extend(_append("/spec/volumes", bool(present), missing))
    if caps.hami_core_image and all(one.name != _HAMI for one in spec.init_containers):
        copier = _copier(caps, next(iter(containers.values())))
        admission.patch.append(
            add("/spec/initContainers/0", copier)
            if spec.init_containers
            else add("/spec/initContainers", [copier])
        )


def _equip(admission: Admission, path: str, container: ReviewedContainer, caps: Caps) -> None:
    name = container.name
    mounts: list[Object] = []
    variables: list[EnvVar] = []
    if caps.hami_core_image:
        mounts += (
            _mount(_HAMI, f"{_HAMI_FOLDER}/libvgpu.so", "libvgpu.so") | {"readOnly": True},
            # Unlike LD_PRELOAD, this file also reaches a process that clears its environment.
            _mount(_HAMI, "/etc/ld.so.preload", "ld.so.preload") | {"readOnly": True},
            _mount(_HAMI, _HAMI_STATE, f"state/{name}"),
        )
        variables.append(EnvVar("CUDA_DEVICE_MEMORY_SHARED_CACHE", f"{_HAMI_STATE}/ledger"))
    if caps.mps_directory:
        mounts += (_mount(MPS_VOLUME, _MPS_PIPES, "pipe"), _mount(MPS_VOLUME, "/dev/shm", "shm"))
        variables.append(EnvVar("CUDA_MPS_PIPE_DIRECTORY", _MPS_PIPES))
        variables += (
            EnvVar(limit, value_from=from_annotation(name, limit))
            for limit in (MPS_MEMORY_LIMIT, MPS_THREAD_LIMIT)
        )
    taken = {mount.mount_path.rstrip("/"): mount.name for mount in container.volume_mounts}
    admission.warnings.extend(
        f"container {name!r} has its own mount at {mount['mountPath']}, so its GPU limits may "
        "not bind: remove that mount"
        for mount in mounts
        if taken.get(mount["mountPath"], mount["name"]) != mount["name"]
    )
    missing = [mount for mount in mounts if mount["mountPath"] not in taken]
    admission.patch.extend(_append(f"{path}/volumeMounts", bool(taken), missing))
    # Of two entries with one name, the later counts.
    last = {variable.name: variable for variable in container.env}
    unset = [variable for variable in variables if last.get(variable.name) != variable]
    admission.patch.extend(_append(f"{path}/env", True, unset))


def _copier(caps: Caps, like: ReviewedContainer) -> Object:
    # Another container's amounts change neither the pod's needs nor its QoS class.
    resources = {
        side: {name: amounts[name] for name in ("cpu", "memory") if name in amounts}
        for side, amounts in (
            ("requests", like.resources.requests),
            ("limits", like.resources.limits),
        )
    }
    return {
        "name": _HAMI,
        "image": caps.hami_core_image,
        "command": ["sh", "-c", _COPY_LIBRARY, caps.hami_core_library],
        "env": NO_CARDS,
        "resources": resources,
        "securityContext": _RESTRICTED,
        "volumeMounts": [{"name": _HAMI, "mountPath": _HAMI_FOLDER}],
    }


def _mount(volume: str, path: str, part: str) -> Object:
    return {"name": volume, "mountPath": path, "subPath": part}


def _append(path: str, exists: bool, items: list[Any]) -> list[Step]:
    if exists:
        return [add(f"{path}/-", item) for item in items]
    return [add(path, items)] if items else []

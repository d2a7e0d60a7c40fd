"""A pod under review: the fields that everyone reads, and those that only admission does."""

from typing import Any

import msgspec

from gpuweave.shared.api.meta import ObjectMeta, Record
from gpuweave.shared.api.pod import Container, Pod, PodSpec


class EnvVar(Record, frozen=True):
    name: str = ""
    value: str = ""
    value_from: dict[str, Any] | None = None


class VolumeMount(Record, frozen=True):
    mount_path: str = ""


class SecurityContext(Record, frozen=True):
    privileged: bool = False


class ReviewedContainer(Container, frozen=True):
    env: tuple[EnvVar, ...] = ()
    env_from: tuple[Any, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()
    security_context: SecurityContext = SecurityContext()


class ReviewedSpec(PodSpec, frozen=True):
    containers: tuple[ReviewedContainer, ...] = ()
    init_containers: tuple[ReviewedContainer, ...] = ()
    ephemeral_containers: tuple[ReviewedContainer, ...] = ()
    runtime_class_name: str | None = None
    priority_class_name: str = ""


class ReviewedMeta(ObjectMeta, frozen=True):
    managed_fields: msgspec.Raw = msgspec.Raw()


class ReviewedPod(Pod, frozen=True):
    metadata: ReviewedMeta
    spec: ReviewedSpec

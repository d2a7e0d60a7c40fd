"""A pod under review: the fields that everyone reads, and those that only admission does."""

from collections.abc import Iterator
from typing import Any

import msgspec

from gpuweave.shared.api.meta import ObjectMeta, Record
from gpuweave.shared.api.pod import Container, Pod, PodSpec, Resources

# Told from an empty member by identity: a patch cannot add below one that is missing.
NO_RESOURCES = Resources()


class EnvVar(Record, frozen=True):
    name: str = ""
    value: str = ""
    value_from: dict[str, Any] | None = None


class VolumeMount(Record, frozen=True):
    name: str = ""
    mount_path: str = ""


class SecurityContext(Record, frozen=True):
    privileged: bool = False


class ReviewedContainer(Container, frozen=True):
    resources: Resources = NO_RESOURCES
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

    def container_paths(self) -> Iterator[tuple[str, ReviewedContainer]]:
        for index, container in enumerate(self.init_containers):
            yield f"/spec/initContainers/{index}", container
        for index, container in enumerate(self.containers):
            yield f"/spec/containers/{index}", container


class ReviewedMeta(ObjectMeta, frozen=True):
    managed_fields: msgspec.Raw = msgspec.Raw()


class ReviewedPod(Pod, frozen=True):
    metadata: ReviewedMeta
    spec: ReviewedSpec

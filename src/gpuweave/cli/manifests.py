"""The pods that a manifest would make, as admission would store them."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube

_TEMPLATED = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController", "Job")
_MOST_REPLICAS = 5000
_MOST_VALUES_A_BYTE = 20


class Workload(NamedTuple):
    title: str
    namespace: str
    pod: dict[str, Any]
    replicas: int


class _Metadata(msgspec.Struct, rename="camel"):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None


class _Spec(msgspec.Struct, rename="camel"):
    replicas: int | None = None
    parallelism: int | None = None
    template: dict[str, Any] | None = None
    job_template: dict[str, Any] | None = None


class _Template(msgspec.Struct):
    metadata: dict[str, Any] | None = None


class _Document(msgspec.Struct):
    kind: str
    metadata: _Metadata | None = None
    items: list[Any] | None = None
    spec: Any = None


def read_workloads(path: Path) -> list[Workload]:
    """YAML or JSON, from standard input if `path` is "-". Kinds that make no pod are skipped."""
    try:
        text = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        workloads = [w for item in _documents(text) if item for w in _workloads(item)]
        for workload in workloads:
            _check_sendable(workload.pod)
    except OSError as error:
        raise GpuweaveError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise GpuweaveError(f"{path} is not a Kubernetes manifest: {error}") from error
    if not workloads:
        raise GpuweaveError(f"{path} has none of the kinds Pod, CronJob, {', '.join(_TEMPLATED)}")
    return workloads


def _documents(text: bytes) -> list[Any]:
    try:
        documents = list(yaml.safe_load_all(text))
    except Exception as error:
        # For a date that does not exist, or a wrong tag, PyYAML raises whatever Python did.
        raise ValueError(str(error)) from error
    values = [*documents]
    for value in values:
        if isinstance(value, dict | list | tuple):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > _MOST_VALUES_A_BYTE * len(text):
            raise ValueError("its aliases contain themselves, or repeat too much")
    return documents


def _check_sendable(pod: dict[str, Any]) -> None:
    msgspec.convert(pod, _Template)
    try:
        msgspec.json.encode(pod)
    except TypeError as error:
        raise ValueError("a key is not text: put quotes around on, off, yes, no or null") from error


def _workloads(item: Any) -> Iterator[Workload]:
    document = msgspec.convert(item, _Document)
    kind, metadata = document.kind, document.metadata or _Metadata()
    title = f"{kind} {metadata.name or metadata.generate_name or ''}"
    namespace = metadata.namespace or ""
    if kind.endswith("List"):
        for child in document.items or ():
            yield from _workloads(child)
    elif kind == "Pod":
        yield Workload(title, namespace, item, 1)
    elif kind in (*_TEMPLATED, "CronJob"):
        spec = msgspec.convert(document.spec, _Spec)
        if spec.job_template is not None:
            spec = msgspec.convert(spec.job_template.get("spec"), _Spec)
        replicas = (spec.parallelism or 1) if spec.replicas is None else spec.replicas
        if spec.template is None:
            raise GpuweaveError(f"{title} has no spec.template")
        if replicas > _MOST_REPLICAS:
            raise GpuweaveError(f"{title} has {replicas} replicas; explain takes {_MOST_REPLICAS}")
        yield Workload(title, namespace, spec.template, max(replicas, 1))


async def admitted(kube: Kube, workload: Workload, namespace: str) -> Pod:
    """Through a dry run, so that defaults, priority and every webhook have had their say."""
    written = workload.pod.get("metadata") or {}
    # A name of its own, in case the pod exists already.
    metadata = {key: written.get(key) for key in ("labels", "annotations")}
    body = {
        "metadata": {**metadata, "generateName": "explained-"},
        "spec": workload.pod.get("spec"),
    }
    reply = await kube.create(PODS.path(namespace), body, query={"dryRun": "All"})
    return decode_json(reply, Pod)

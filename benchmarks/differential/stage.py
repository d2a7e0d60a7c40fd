"""Puts a case into the API server, and takes it out again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.differential.case import Case
from benchmarks.differential.pods import NAMESPACE_LABELS, RUNTIME_CLASS
from benchmarks.differential.pods import NAMESPACES as NAMESPACE_NAMES
from benchmarks.differential.storage import CLAIMS, VOLUMES
from benchmarks.workload import Object, each
from gpuweave.shared.api.meta import NAMESPACES, Kind
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.kube.client import Kube

_RUNTIME_CLASSES = Kind("node.k8s.io/v1", "runtimeclasses")


async def prepare(kube: Kube) -> None:
    """Makes what all cases share."""
    for name in NAMESPACE_NAMES:
        await kube.create(NAMESPACES.path(), {"metadata": {"name": name}})
    overhead = {"podFixed": {"cpu": "750m", "memory": "512Mi"}}
    await kube.create(
        _RUNTIME_CLASSES.path(),
        {"metadata": {"name": RUNTIME_CLASS}, "handler": "runc", "overhead": overhead},
    )


@asynccontextmanager
async def staged(kube: Kube, case: Case) -> AsyncIterator[None]:
    """Afterwards every pod of the case's namespaces is deleted too."""
    for name, labels in case.namespace_labels.items():
        metadata = {"labels": dict.fromkeys(NAMESPACE_LABELS) | labels}
        await kube.patch(NAMESPACES.path(name=name), {"metadata": metadata})
    await each(case.objects, lambda entry: _create(kube, *entry))
    # With no kubelet to end it, such a pod stays.
    await each(
        case.terminating, lambda pod: kube.delete(_path(PODS, pod), {"gracePeriodSeconds": 3600})
    )
    yield
    now = {"gracePeriodSeconds": 0}
    await each(NAMESPACE_NAMES, lambda name: kube.delete(PODS.path(name), now))
    others = (entry for entry in case.objects if entry[0] != PODS)
    await each(others, lambda entry: _delete(kube, *entry))


async def _create(kube: Kube, kind: Kind, item: Object) -> None:
    await kube.create(kind.path(item["metadata"].get("namespace", "")), item)
    if "status" in item:
        await kube.patch(f"{_path(kind, item)}/status", {"status": item["status"]})


async def _delete(kube: Kube, kind: Kind, item: Object) -> None:
    if kind in (CLAIMS, VOLUMES):
        # No controller runs that would take off the finalizer that protects them.
        await kube.patch(_path(kind, item), {"metadata": {"finalizers": None}})
    await kube.delete(_path(kind, item))


def _path(kind: Kind, item: Object) -> str:
    return kind.path(item["metadata"].get("namespace", ""), item["metadata"]["name"])

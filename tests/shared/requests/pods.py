"""Reads manifests, and checks each time that admission's output reads the same."""

import copy

import msgspec
import pytest

from gpuweave.shared.api import names
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import GpuRequest, decode_requests, encode_request
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.pod_request import read_pod
from gpuweave.shared.requests.reading import Context
from tests.services.webhook.manifests import container, manifest

ENROLLED = Context(enrolled=True)
GPU = names.NATIVE_GPU
GPUMEM = "nvidia.com/gpumem"
FUSED = {"tensor-fusion.ai/enabled": "true"}


def asking(limits, name="main", **fields):
    limits = {resource: str(quantity) for resource, quantity in limits.items()}
    return container(name, resources={"limits": limits, "requests": dict(limits)}, **fields)


def pod_asking(limits, asks=None, **options):
    return manifest(asks, containers=[asking(limits)], **options)


def owned_by(kind, pod):
    owner = {
        "apiVersion": "batch/v1",
        "kind": kind,
        "name": "train",
        "uid": "u",
        "controller": True,
    }
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}


def slice_of(containers="main", **fields):
    return GpuRequest(containers=tuple(containers.split()), **fields)


def whole(count=1, containers="main", **fields):
    return slice_of(containers, count=count, share_milli=1000, **fields)


def admitted(pod, reading):
    pod = copy.deepcopy(pod)
    pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | reading.annotations
    if reading.requests:
        pod["metadata"]["annotations"][names.REQUEST] = encode_request(*reading.requests)
    spec = pod["spec"]
    if not reading.keeps_scheduler:
        spec["schedulerName"] = names.SCHEDULER
    for each in (*spec.get("initContainers", ()), *spec["containers"]):
        for amounts in each.get("resources", {}).values():
            for resource in reading.taken_resources:
                amounts.pop(resource, None)
            amounts[names.MARKER_RESOURCE] = "1"
    return pod


def read(pod, context=ENROLLED):
    reading = read_pod(msgspec.convert(pod, Pod), context)
    if reading is not None:
        again = admitted(pod, reading)
        again["spec"]["containers"].insert(0, container("late"))
        later = context._replace(enrolled=False, schedulers=())
        second = read_pod(msgspec.convert(again, Pod), later)
        assert second._replace(annotations={}) == reading._replace(annotations={})
        assert second.annotations.items() <= again["metadata"]["annotations"].items()
        if reading.requests:
            assert decode_requests(encode_request(*reading.requests)) == reading.requests
    return reading


def refusal(pod, context=ENROLLED):
    """The one problem with the pod."""
    with pytest.raises(RequestError) as refused:
        read(pod, context)
    [problem] = refused.value.problems
    return problem

"""Pods that use a worker's card, not one of their own; and the workers that stand in for some."""

import msgspec
from msgspec.structs import replace

from gpuweave.shared.api import names, workload
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.gang import GANG
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.pool import DEFAULT
from gpuweave.shared.api.request import GpuRequest, encode_request
from gpuweave.shared.requests.containers import default_container
from gpuweave.shared.requests.fields import Fields
from gpuweave.shared.requests.keys import (
    CLIENT_REQUEST,
    DEDICATED,
    PLACEMENT_KEYS,
    WORKLOAD,
)
from gpuweave.shared.requests.ownership import is_handed_over
from gpuweave.shared.requests.reading import Asked, Client, Context, Reading
from gpuweave.shared.requests.values import read_name

_LOCAL = "is-local-gpu"


def as_client(pod: Pod, context: Context, ours: Fields, fused: Fields, reading: Reading) -> Reading:
    """`reading` as it is, unless the pod is a client."""
    if WORKLOAD in ours.values:
        ours.value(WORKLOAD, read_name)
        ours.is_true(DEDICATED)
        if reading.requests:
            ours.refuse(WORKLOAD, "gives a worker's GPU: remove either it or the pod's own request")
        needs_us = any(key in ours for key in PLACEMENT_KEYS)
        return reading._replace(client=Client(_keeps_scheduler(pod, context, needs_us)))
    if DEDICATED in ours.values:
        ours.refuse(DEDICATED, f"does nothing alone: add {workload.WORKLOAD}")
    if fused.values and fused.choice(_LOCAL, "true", "false") == "false" and reading.requests:
        return _as_remote(pod, context, fused, reading)
    return reading


def read_client_request(pod: Pod, ours: Fields) -> Asked | None:
    """A worker asks in the normal form, as no one dialect can say all that its client may have."""
    if (request := ours.value(CLIENT_REQUEST, _read_request)) is None:
        return None
    return Asked(ours.quote(CLIENT_REQUEST), (replace(request, containers=default_container(pod)),))


def _as_remote(pod: Pod, context: Context, fused: Fields, reading: Reading) -> Reading:
    annotations = dict(reading.annotations)
    pool = annotations.get(names.POOL, "")
    spec = context.pool(pool or DEFAULT)
    if not (spec and spec.worker_image):
        fused.warn(
            _LOCAL,
            f"is not served, as the GPUPool {pool or DEFAULT} has no spec.workerImage: "
            "the pod runs on the node that has its GPU",
        )
        return reading
    cards = sum(request.count for request in reading.requests)
    request = replace(reading.requests[0], count=cards, containers=())
    remote = workload.RemoteWorker(encode_request(request), pool, reading.qos or "")
    annotations[workload.REMOTE] = msgspec.json.encode(remote).decode()
    annotations.pop(names.POOL, None)
    needs_us = (
        reading.enabled_replicas is not None
        or reading.port_name is not None
        or reading.needs_dpu
        or GANG in annotations
        or GANG in pod.metadata.annotations
    )
    client = Client(_keeps_scheduler(pod, context, needs_us), (request,))
    return reading._replace(requests=(), annotations=annotations, qos=None, client=client)


def _keeps_scheduler(pod: Pod, context: Context, needs_us: bool) -> bool:
    names_ours = pod.spec.scheduler_name == names.SCHEDULER
    return not (needs_us or names_ours or is_handed_over(pod, context))


def _read_request(text: str) -> GpuRequest:
    try:
        return decode_json(text, GpuRequest)
    except msgspec.DecodeError as error:
        raise ValueError(f"is for gpuweave to write ({error}): remove it") from None

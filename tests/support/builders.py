"""Objects for tests, so that a case shows only what differs."""

import itertools

import msgspec

from gpuweave.shared.api import names
from gpuweave.shared.api.grant import Slice
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.request import GpuRequest, encode_request
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder
from gpuweave.shared.placement.machine import Card, CardKind, Machine

GIB = 1024
T4 = CardKind("Tesla T4", 16 * GIB, 65_000)
A100 = CardKind("NVIDIA A100-SXM4-80GB", 80 * GIB, 312_000)

_serial = itertools.count()


def machine(name="n1", cards=1, kind=T4, *, cpu=32, memory_gib=128, pods=110, more=None, **fields):
    """`cards` is a count, a list of kinds, or a list of Card fields."""
    entries = [kind] * cards if isinstance(cards, int) else cards
    entries = [e if isinstance(e, dict) else {"kind": e} for e in entries]
    return Machine(
        name,
        {"cpu": cpu * 1000, "memory": memory_gib << 30, "pods": pods, **(more or {})},
        tuple(Card(f"GPU-{name}-{i}", i, **{"kind": kind, **e}) for i, e in enumerate(entries)),
        **fields,
    )


def holder(node="n1", card=0, vram=0, compute=0, **fields):
    slices = (Slice(f"GPU-{node}-{card}", vram, compute),) if vram else ()
    name = fields.pop("name", f"holder-{next(_serial)}")
    return Holder(name, node, fields.pop("namespace", "default"), name, slices=slices, **fields)


def fleet_of(*items):
    fleet = Fleet()
    for item in items:
        if isinstance(item, Machine):
            fleet.set_machine(item.name, item)
        else:
            fleet.add(item)
    return fleet


def container(name="main", **requests):
    return {"name": name, "image": "model", "resources": {"requests": requests}}


def manifest(name, wants=None, *, labels=None, **spec):
    """A pod as a user writes it. `wants` has annotation names without their prefix."""
    annotations = {names.PREFIX + key: str(value) for key, value in (wants or {}).items()}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations, "labels": labels or {}},
        "spec": {"containers": [container()], **spec},
    }


def stored_pod(name="p", gpu: GpuRequest | None = None, *, metadata=None, status=None, **spec):
    """A pod as the allocator reads it, after admission."""
    raw = manifest(name, **{"schedulerName": names.SCHEDULER, **spec})
    raw["metadata"] |= {"namespace": "default", "uid": name, **(metadata or {})}
    if gpu is not None:
        raw["metadata"]["annotations"][names.REQUEST] = encode_request(gpu)
    return msgspec.convert(raw | {"status": status or {}}, Pod)

"""TensorFusion's annotations, on a pod that its label enables. Amounts are for each card."""

import math
from functools import lru_cache

from msgspec.structs import replace

from gpuweave.shared.api.gang import GANG, GANG_SIZE, MAX_GANG_SIZE, gang_of
from gpuweave.shared.api.gpu_node import MAX_CARDS
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.api.quantity import MIB, parse_quantity
from gpuweave.shared.api.quota import QuotaDefaults
from gpuweave.shared.api.request import WHOLE_CARD, CardFilter, GpuRequest
from gpuweave.shared.requests.containers import named_containers
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.extras import read_enabled_replicas
from gpuweave.shared.requests.fields import Fields, Notes
from gpuweave.shared.requests.grants import Needs, are_whole_cards
from gpuweave.shared.requests.keys import (
    ENABLED_REPLICAS,
    INJECT_CONTAINER,
    LABEL_KEYS,
    POOL,
    PROFILE,
    QOS,
    values_under,
)
from gpuweave.shared.requests.native import ABSOLUTE_KEYS
from gpuweave.shared.requests.own import spread
from gpuweave.shared.requests.profiles import Layers, read_layers
from gpuweave.shared.requests.reading import Asked
from gpuweave.shared.requests.values import read_list, read_number, read_vram_mib, read_whole

SCHEDULER = "tensor-fusion-scheduler"
PREFIX = "tensor-fusion.ai/"
ENABLED_LABEL = f"{PREFIX}enabled"

_PERCENT_KEYS = ("compute-percent-request", "compute-percent-limit")
_TFLOPS_KEYS = ("tflops-request", "tflops-limit")
_GANG_KEYS = ("gang-enabled", "gang-min-members")
_READ_KEYS = frozenset(
    {
        *(*ABSOLUTE_KEYS, *_PERCENT_KEYS, *_GANG_KEYS, *LABEL_KEYS),
        *(INJECT_CONTAINER, POOL, PROFILE, QOS, ENABLED_REPLICAS),
        *("gpu-count", "gpu-model", "gpu-indices", "dedicated-gpu"),
        *("is-local-gpu", "isolation", "vendor"),
    }
)
_REFUSED = {
    "workload": "takes its amounts from a TensorFusionWorkload: use a WorkloadProfile instead",
    "partition-id": "asks for a MIG partition, which gpuweave cannot give: remove it",
}
_IGNORED = {
    "eviction-protection": "is ignored: a PodDisruptionBudget or a priority protects the pod",
    "gang-timeout": "is ignored: a gang waits until all of it fits",
}
_MOST_UNREAD = 20


def fields_of(pod: Pod, notes: Notes) -> Fields:
    return Fields(values_under(PREFIX, pod.metadata), notes, PREFIX.__add__)


def read(
    pod: Pod, fields: Fields, profile: ProfileSpec, defaults: QuotaDefaults, needs: Needs
) -> Asked | None:
    """`needs` are the containers that also ask through resources."""
    _note_unserved(fields)
    _translate_gang(pod, fields)
    containers = fields.value(INJECT_CONTAINER, lambda text: named_containers(pod, text))
    indices = fields.value("gpu-indices", _read_indices) or ()
    count = str(len(indices)) if indices else fields.values.get("gpu-count")
    counted = count is not None or profile.gpu_count is not None
    migrates = are_whole_cards(needs) and not counted
    try:
        request = _read_amounts(fields, count, profile, defaults, migrates)
    except RequestError as error:
        fields.notes.problems.extend(error.problems)
        return None

    model = fields.values.get("gpu-model", "").strip()
    if model or indices:
        only = CardFilter(exact_models=(model,) if model else (), indices=indices)
        request = replace(request, only=only, models=() if model else request.models)
    requests = spread(pod, request, containers, request.count if counted else 0, needs)
    if containers is None and not needs:
        # A later webhook may put another container in front.
        fields.notes.annotations[PREFIX + INJECT_CONTAINER] = ",".join(requests[0].containers)
    return Asked(f"the request under {ENABLED_LABEL}", requests)


def _read_amounts(
    fields: Fields,
    count: str | None,
    profile: ProfileSpec,
    defaults: QuotaDefaults,
    migrates: bool,
) -> GpuRequest:
    """A pod that `migrates` has its count from resources, and all the compute unless it says."""
    written = {} if count is None else {"gpu-count": count}
    isolation = fields.choice("isolation", "soft", "hard", "shared", "partitioned")
    if isolation == "partitioned":
        fields.refuse("isolation", _REFUSED["partition-id"])
    elif isolation == "hard":
        fields.refuse("isolation", "cannot be promised, as gpuweave's limits are soft: write soft")
    if fields.is_true("dedicated-gpu") or isolation == "shared":
        return read_layers(Layers((*written.items(), ("share", "1")), profile), PREFIX)

    written |= {
        key: _in_our_units(key, fields.values[key]) for key in ABSOLUTE_KEYS if key in fields
    }
    # TensorFusion reads a zero as an amount left out.
    written = {key: text for key, text in written.items() if text != "0" or key == "gpu-count"}
    stated = {key: text for key, text in fields.values.items() if text.strip() != "0"}
    percents = Fields(stated, fields.notes, fields.spell)
    percent, percent_limit = percents.request_and_limit("compute-percent", _read_percent_milli)
    has_compute = any(key in written for key in _TFLOPS_KEYS) or percent or percent_limit
    profile_has_compute = profile.share or profile.tflops_request or profile.tflops_limit
    if migrates and not (has_compute or profile_has_compute):
        percent = WHOLE_CARD
    if "tflops-limit" in written:
        percent_limit = None
    if "tflops-request" in written:
        percent = None
    elif not percent:
        percent = percent_limit

    hidden = ("share", *_TFLOPS_KEYS) if percent else ()
    if (percent or migrates) and profile.gpu_count is None:
        written.setdefault("gpu-count", "1")
    request = read_layers(Layers(tuple(written.items()), profile, defaults, hidden), PREFIX)
    asked, limit = written.get("vram-request"), written.get("vram-limit")
    if asked and limit and asked != limit and read_vram_mib(asked) < request.vram_mib:
        fields.warn("vram-limit", "is reserved in full, since memory cannot be taken back")
    if percent == request.share_milli == WHOLE_CARD:
        return request
    if percent:
        request = replace(request, share_milli=0, gflops=0, compute_milli=percent)
    return replace(request, compute_limit_milli=percent_limit or 0)


@lru_cache(maxsize=1024)
def _in_our_units(key: str, text: str) -> str:
    """Amounts are Kubernetes quantities here, so bare memory is bytes and 500m is half a TFLOPS."""
    try:
        number = parse_quantity(text.strip())
    except ValueError:
        return text
    if number == 0:
        return "0"
    if key in _TFLOPS_KEYS:
        return f"{math.ceil(number * 1000)}e-3" if text.strip()[-1].isalpha() else text
    # Less than a MiB is surely meant in another unit, and is refused with advice.
    return f"{math.ceil(number / MIB)}Mi" if number >= MIB and text.strip()[-1].isdigit() else text


def _read_percent_milli(text: str) -> int:
    percent = read_number(text.strip().removesuffix("%"), "a percentage, such as 25")
    if percent > 100:
        raise ValueError("is more than one card: write at most 100")
    return max(1, math.floor(percent * 10)) if percent else 0


def _read_indices(text: str) -> tuple[int, ...]:
    try:
        return tuple(sorted({read_whole(entry, "", MAX_CARDS - 1) for entry in read_list(text)}))
    except ValueError:
        raise ValueError(f"is not a list of indices under {MAX_CARDS}: write 0,2") from None


def _note_unserved(fields: Fields) -> None:
    if fields.values.get("vendor", "").strip().lower() not in ("", "nvidia"):
        fields.refuse("vendor", "cannot be served: gpuweave has only NVIDIA cards")
    for key, why in _REFUSED.items():
        if key in fields:
            fields.refuse(key, why)
    unread = [key for key in fields.values if key not in _READ_KEYS and key not in _REFUSED]
    for key in unread[:_MOST_UNREAD]:
        fields.warn(key, _IGNORED.get(key, "is ignored: gpuweave has nothing like it"))


def _translate_gang(pod: Pod, fields: Fields) -> None:
    """A gang is the pods of one controller. Its size must be on the pod: we read no owner."""
    enabled = fields.choice("gang-enabled", "true", "false")
    members = fields.value("gang-min-members", lambda text: read_whole(text, "pods", MAX_GANG_SIZE))
    if enabled == "false" or not (enabled or members) or gang_of(pod.metadata):
        return
    key = "gang-enabled" if enabled else "gang-min-members"
    size = members or read_enabled_replicas(fields)
    if not size:
        fields.refuse(key, f"needs the gang's size: add {fields.spell('gang-min-members')}")
    elif (owner := pod.metadata.controller) is None:
        fields.refuse(key, f"needs a controller to name the gang: add {GANG} and {GANG_SIZE}")
    else:
        fields.notes.annotations[GANG] = f"{owner.kind.lower()}-{owner.name}"
        fields.notes.annotations[GANG_SIZE] = str(size)

"""Which `gpuweave.io/` keys a pod may carry, and where."""

from difflib import get_close_matches

from gpuweave.shared.api import names
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.workload import REMOTE
from gpuweave.shared.requests.errors import shown
from gpuweave.shared.requests.native import AMOUNT_KEYS

INJECT_CONTAINER = "inject-container"
QOS = "qos"
PROFILE = "workload-profile"
ENABLED_REPLICAS = "enabled-replicas"
HOST_PORT = "host-port"
PORT_NAME = "port-name"
DPU = "dpu"
EGPU = "egpu"
POOL = "gpupool"
WORKLOAD = "workload"
DEDICATED = "dedicated-worker"
CLIENT_REQUEST = "client-request"
# They make a pod ours even if it asks for no GPU, as a gang's launcher does.
PLACEMENT_KEYS = ("gang", "gang-size", QOS, HOST_PORT, PORT_NAME, DPU, POOL)
SERVED_KEYS = (
    *(*AMOUNT_KEYS, INJECT_CONTAINER, PROFILE, EGPU, ENABLED_REPLICAS, *PLACEMENT_KEYS),
    *(WORKLOAD, DEDICATED, CLIENT_REQUEST),
)
LABEL_KEYS = (HOST_PORT, PORT_NAME)
"""May be labels as well as annotations."""
ENABLED_LABEL = f"{names.PREFIX}enabled"
TAKEN_RESOURCES = f"{names.PREFIX}taken-resources"
"""On every pod that we read in another dialect: what its containers' resources said."""

_WRITTEN_BY_US = frozenset(
    {
        names.REQUEST,
        names.TRACEPARENT,
        names.ALLOCATION,
        names.FENCE,
        names.SLOT,
        names.PORT,
        names.TAG_LABEL,
        names.DPU_NAME,
        REMOTE,
        TAKEN_RESOURCES,
    }
)
_NEVER_LABELS = frozenset(names.PREFIX + key for key in SERVED_KEYS if key not in LABEL_KEYS)
# Natural guesses whose spelling is far from the key, or closer to the wrong one.
_GUESSES = {
    "vram": "vram-request",
    "memory": "vram-request",
    "gpu-memory": "vram-request",
    "tflops": "tflops-request",
    "fraction": "share",
    "gpu-fraction": "share",
    "gpu": "gpu-count",
    "gpus": "gpu-count",
    "profile": PROFILE,
    "pool": POOL,
}
_MOST_SUGGESTIONS = 10


def spell_own(key: str) -> str:
    return names.PREFIX + key


def own_values(metadata: ObjectMeta) -> dict[str, str]:
    return values_under(names.PREFIX, metadata)


def values_under(prefix: str, metadata: ObjectMeta) -> dict[str, str]:
    """What a user wrote under a prefix, by short name. An annotation beats a label."""
    labels = metadata.labels
    return {key: labels[prefix + key] for key in LABEL_KEYS if prefix + key in labels} | {
        key.removeprefix(prefix): value
        for key, value in metadata.annotations.items()
        if key.startswith(prefix) and key not in _WRITTEN_BY_US
    }


def key_problems(values: dict[str, str], labels: dict[str, str]) -> list[str]:
    strays = [key for key in values if key not in SERVED_KEYS][:_MOST_SUGGESTIONS]
    return [f"{names.PREFIX}{key[:80]}: {shown(values[key])} {_advice(key)}" for key in strays] + [
        f"{key}: {shown(value)} is a label: move it to metadata.annotations"
        for key, value in labels.items()
        if key in _NEVER_LABELS
    ]


def _advice(key: str) -> str:
    if names.PREFIX + key == ENABLED_LABEL:
        return "is an annotation: move it to metadata.labels"
    plain = key[:80].lower().replace("_", "-")
    close = get_close_matches(plain, SERVED_KEYS, n=1)
    if meant := _GUESSES.get(plain) or next(iter(close), None):
        return f"is not a gpuweave key: did you mean {names.PREFIX}{meant}?"
    return f"is not a gpuweave key: remove it, or write one of {', '.join(SERVED_KEYS)}"

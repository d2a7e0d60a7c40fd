"""HAMi's resources and annotations. Plain `nvidia.com/gpu` is its simplest case."""

from collections.abc import Mapping

from gpuweave.shared.api.gpu_node import MAX_CARDS
from gpuweave.shared.api.names import NATIVE_GPU
from gpuweave.shared.api.request import WHOLE_CARD, CardFilter, GpuRequest, Requests
from gpuweave.shared.requests.fields import Fields, Notes
from gpuweave.shared.requests.grants import whole_cards
from gpuweave.shared.requests.values import read_list, read_mib, read_whole

SCHEDULER = "hami-scheduler"
OPT_OUT_LABEL = ("hami.io/webhook", "ignore")

_MEMORY = "nvidia.com/gpumem"
_PERCENTAGE = "nvidia.com/gpumem-percentage"
_CORES = "nvidia.com/gpucores"
_PRIORITY = "nvidia.com/priority"
RESOURCES = (NATIVE_GPU, _MEMORY, _PERCENTAGE, _CORES, _PRIORITY)

_FILTERS = {
    "nvidia.com/use-gputype": "model_parts",
    "nvidia.com/nouse-gputype": "not_model_parts",
    "nvidia.com/use-gpuuuid": "uuids",
    "nvidia.com/nouse-gpuuuid": "not_uuids",
}
_MODE = "nvidia.com/vgpu-mode"
_NUMA_BIND = "nvidia.com/numa-bind"
_NODE_POLICY = "hami.io/node-scheduler-policy"
_CARD_POLICY = "hami.io/gpu-scheduler-policy"
_ANNOTATIONS = frozenset({*_FILTERS, _MODE, _NUMA_BIND, _NODE_POLICY, _CARD_POLICY})
_LARGEST_INT32 = 2**31 - 1


def read_container(fields: Fields) -> GpuRequest | None:
    count = fields.value(NATIVE_GPU, lambda text: read_whole(text, "cards", MAX_CARDS))
    mib = fields.value(_MEMORY, read_mib) or 0
    percentage = fields.value(_PERCENTAGE, lambda text: read_whole(text, "percent", 100)) or 0
    cores = fields.value(_CORES, lambda text: min(100, read_whole(text, "percent", _LARGEST_INT32)))
    if _PRIORITY in fields:
        fields.warn(_PRIORITY, "is ignored: gpuweave does not rank the tasks on a card")
    if count is None:
        count = int(any(key in fields for key in (_MEMORY, _PERCENTAGE, _CORES)))
    if not count:
        return None
    if not (mib or percentage):
        percentage = 100
    if cores is None:
        cores = 100 if percentage == 100 else 0
    if not mib and percentage == cores == 100:
        return whole_cards(count)
    return GpuRequest(
        count=count,
        vram_mib=mib,
        vram_milli=0 if mib else percentage * 10,
        compute_milli=cores * 10,
        compute_limit_milli=cores * 10,
    )


def read_annotations(
    annotations: Mapping[str, str], requests: Requests, notes: Notes
) -> CardFilter | None:
    """The cards that the pod's grants may be on, whichever dialect asked for them."""
    if _ANNOTATIONS.isdisjoint(annotations):
        return None
    fields = Fields(annotations, notes)
    if annotations.get(_MODE, "").strip() not in ("", "hami-core"):
        fields.refuse(_MODE, "cannot be served, as gpuweave uses neither MIG nor MPS: remove it")
    if fields.is_true(_NUMA_BIND) and any(request.count > 1 for request in requests):
        fields.refuse(_NUMA_BIND, "cannot be promised for several cards: remove it")
    shares = any(request.share_milli != WHOLE_CARD for request in requests)
    if shares and "mutex" in read_list(annotations.get(_CARD_POLICY, "")):
        fields.refuse(_CARD_POLICY, "cannot keep a slice's card idle: ask for the whole card")
    for key in (_NODE_POLICY, _CARD_POLICY):
        if key in fields:
            fields.warn(key, "is ignored: gpuweave's own policy picks the node and the card")
    # A list of UUIDs may well be longer than other values.
    lists = {field: read_list(annotations.get(key, "")) for key, field in _FILTERS.items()}
    return CardFilter(**lists, indices=()) if any(lists.values()) else None

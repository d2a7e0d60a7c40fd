"""How a pod says that it belongs to a gang: our own keys, and those of other schedulers."""

import re
from typing import NamedTuple

from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind, KubeObject, ObjectMeta, Record

GANG = f"{names.PREFIX}gang"
GANG_SIZE = f"{names.PREFIX}gang-size"
MAX_GANG_SIZE = 4096


class Marker(NamedTuple):
    key: str
    is_label: bool
    size_key: str | None
    pod_groups: Kind | None


_VOLCANO = Kind("scheduling.volcano.sh/v1beta1", "podgroups")
_VOLCANO_SIZE = "scheduling.volcano.sh/group-min-member"
_EARLY = "pod-group.scheduling.sigs.k8s.io"

# The first that a pod carries counts.
MARKERS = (
    Marker(GANG, False, GANG_SIZE, None),
    Marker(
        "scheduling.x-k8s.io/pod-group",
        True,
        None,
        Kind("scheduling.x-k8s.io/v1alpha1", "podgroups"),
    ),
    Marker(f"{_EARLY}/name", True, f"{_EARLY}/min-available", None),
    Marker("scheduling.k8s.io/group-name", False, _VOLCANO_SIZE, _VOLCANO),
    Marker("scheduling.volcano.sh/group-name", False, _VOLCANO_SIZE, _VOLCANO),
    Marker("pod-group-name", False, None, Kind("scheduling.run.ai/v2alpha2", "podgroups")),
)
POD_GROUP_KINDS = tuple(dict.fromkeys(m.pod_groups for m in MARKERS if m.pod_groups))


class PodGroupSpec(Record, frozen=True):
    min_member: int = 1


class PodGroup(KubeObject, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()


class GangKey(NamedTuple):
    namespace: str
    name: str
    pod_groups: Kind | None
    """Where a PodGroup of this name gives the size."""


def _marked(metadata: ObjectMeta) -> tuple[Marker, dict[str, str]] | None:
    for marker in MARKERS:
        values = metadata.labels if marker.is_label else metadata.annotations
        if values.get(marker.key, "").strip():
            return marker, values
    return None


def gang_of(metadata: ObjectMeta) -> GangKey | None:
    if (found := _marked(metadata)) is None:
        return None
    marker, values = found
    return GangKey(metadata.namespace, values[marker.key].strip(), marker.pod_groups)


def stated_size(metadata: ObjectMeta) -> int | None:
    """The size that the pod itself gives its gang. Raises ValueError, naming the key."""
    if (found := _marked(metadata)) is None:
        if GANG in metadata.annotations or GANG_SIZE in metadata.annotations:
            raise ValueError(f"{GANG} is missing or empty: set it to the gang's name")
        return None
    marker, values = found
    if marker.size_key not in values:
        if marker.pod_groups is None:
            raise ValueError(f"{marker.size_key} is missing: say how many pods must bind together")
        return None
    text = values[marker.size_key].strip()
    digits = re.fullmatch(r"0*([1-9][0-9]{0,8})", text)
    if digits is None or int(digits[1]) > MAX_GANG_SIZE:
        raise ValueError(
            f"{marker.size_key}: {text[:40]!r} is not a gang's size: "
            f"write a whole number from 1 to {MAX_GANG_SIZE}"
        )
    return int(digits[1])

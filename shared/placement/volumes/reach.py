"""Which nodes can use a volume, a class or a driver's free space."""

from collections.abc import Mapping

from gpuweave.shared.api.selectors import Requirement, Selector
from gpuweave.shared.api.storage import StorageClass, Volume

Reach = tuple[Selector, ...]
"""A node is in reach if any of these selects its labels."""

EVERYWHERE: Reach = ((),)

_ZONE, _REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
_BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
_BETA_REGION = "failure-domain.beta.kubernetes.io/region"
_CURRENT_NAMES = {_ZONE: _ZONE, _REGION: _REGION, _BETA_ZONE: _ZONE, _BETA_REGION: _REGION}
_ZONE_SEPARATOR = "__"


def describe_reach(reach: Reach) -> str:
    def phrase(r: Requirement) -> str:
        return f"{r.key} {r.operator} {','.join(r.values)}".rstrip()

    return " or ".join(" and ".join(map(phrase, selector)) for selector in reach) or "no node"


def volume_reach(volume: Volume) -> Reach:
    """Like the kubelet and kube-scheduler, this reads a term's labels and not its fields."""
    affinity = volume.spec.node_affinity
    if affinity is None or affinity.required is None:
        return EVERYWHERE
    terms = affinity.required.node_selector_terms or ()
    return tuple(t.match_expressions for t in terms if t.match_expressions or t.match_fields)


def migrated_reach(volume: Volume, zone_label: str) -> Reach:
    """That of an in-tree volume on nodes where a CSI driver, with its own label, has taken over."""
    reach, labels = volume_reach(volume), volume.metadata.labels
    keys = {requirement.key for selector in reach for requirement in selector}
    zone = next((k for among in (keys, labels) for k in (_ZONE, _BETA_ZONE) if k in among), _ZONE)
    renamed = {zone: zone_label} | ({_BETA_REGION: _REGION} if zone == _BETA_ZONE else {})
    added: Selector = ()
    if zone not in keys and zone in labels:
        added = (Requirement(zone_label, "In", tuple(labels[zone].split(_ZONE_SEPARATOR))),)
    return tuple(
        (*(Requirement(renamed.get(r.key, r.key), r.operator, r.values) for r in selector), *added)
        for selector in reach
    )


def class_reach(storage_class: StorageClass) -> Reach:
    if not storage_class.allowed_topologies:
        return EVERYWHERE
    return tuple(
        tuple(Requirement(r.key, "In", r.values) for r in term.match_label_expressions)
        for term in storage_class.allowed_topologies
        if term.match_label_expressions
    )


def zones_of(volume: Volume) -> Selector:
    """What the volume's own zone and region labels ask of a node."""
    labels = volume.metadata.labels
    found = ((k, tuple(labels[k].split(_ZONE_SEPARATOR))) for k in _CURRENT_NAMES if k in labels)
    return tuple(Requirement(key, "In", values) for key, values in found if all(values))


def in_zones(zones: Selector, labels: Mapping[str, str]) -> bool:
    """A node with no zone or region at all is taken for one of a single-zone cluster."""
    return labels.keys().isdisjoint(_CURRENT_NAMES) or all(
        zone.admits(labels.get(zone.key, labels.get(_CURRENT_NAMES[zone.key]))) for zone in zones
    )

"""The steps by which a node passes between its device plugin and gpuweave.

Each is decided from what the cluster shows, so a command can be stopped and run again at any point.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.names import PREFIX
from gpuweave.shared.api.node import MANAGED, PLUGIN, Node, plugin_resource
from gpuweave.shared.api.pod import Pod
from gpuweave.shared.api.quantity import resource_amount
from gpuweave.shared.placement.holder import bound_holder

_OPERANDS = "nvidia.com/gpu.deploy."
PLUGIN_WAS = f"{PREFIX}device-plugin-was"
# No label can have this value, and the empty one is in use.
_NO_LABEL = "<none>"
# On the pods of the GPU Operator's plugin, and on those of the plugin's own chart.
_PLUGIN_PODS = {
    ("app", "nvidia-device-plugin-daemonset"),
    ("app.kubernetes.io/name", "nvidia-device-plugin"),
}
_MOST_NAMED = 5


class Wait(NamedTuple):
    what: str
    fix: str


class Step(NamedTuple):
    """A change to the Node's metadata if one is due, else what to wait for. Neither: done."""

    change: dict[str, Any] = {}
    waits: Sequence[Wait] = ()


class Seen(NamedTuple):
    node: Node
    pods: Sequence[Pod] = ()
    """Those on the node that have not ended."""
    has_dra_driver: bool = False
    dra_claims: Sequence[str] = ()


def adopt_step(seen: Seen) -> Step:
    node = seen.node.metadata
    if paused := _paused(node):
        return Step(waits=[paused])
    offered = seen.node.status.allocatable
    advertised = plugin_resource({key: resource_amount(key, offered[key]) for key in offered})
    plugins = [pod.metadata.key for pod in seen.pods if _is_plugin(pod)]
    # A plugin that runs but advertises nothing is one that the allocator cannot see coming.
    unseen_plugin = plugins and not advertised and node.labels.get(MANAGED) != "true"
    labels = {PLUGIN: "false", MANAGED: "false" if unseen_plugin else "true"}
    was = node.annotations.get(PLUGIN_WAS, node.labels.get(PLUGIN, _NO_LABEL))
    if change := _change(node, labels, {PLUGIN_WAS: was}):
        return Step(change)
    waits = []
    if advertised or plugins:
        what = f"advertising {advertised}" if advertised else f"({_named(plugins)})"
        fix = f"keep its DaemonSet off nodes labelled {PLUGIN}=false, as the GPU Operator does"
        waits.append(Wait(f"the device plugin to stop {what}", fix))
    if seen.has_dra_driver:
        fix = f"keep its kubelet plugin off nodes labelled {PLUGIN}=false"
        waits.append(Wait("the DRA driver to withdraw its ResourceSlices", fix))
    holders = [
        *(f"pod {p.metadata.key}" for p in seen.pods if plugin_resource(bound_holder(p).resources)),
        *(f"ResourceClaim {key}" for key in seen.dra_claims),
    ]
    return Step(waits=[*waits, *_holders_wait(holders)])


def closing_change(node: ObjectMeta) -> dict[str, Any]:
    """The first step of a release: from here on the allocator grants nothing on the node."""
    return _change(node, {MANAGED: "false"}, {})


def release_step(node: ObjectMeta, holders: Sequence[str]) -> Step:
    """`holders` must have been read after the allocator saw the closing change."""
    if holders:
        return Step(waits=_holders_wait(holders))
    was = node.annotations.get(PLUGIN_WAS)
    if was is None:
        return Step()
    if paused := _paused(node):
        return Step(waits=[paused])
    # A value that someone has set since the adoption stays.
    restored = {PLUGIN: None if was == _NO_LABEL else was}
    labels = restored if node.labels.get(PLUGIN) == "false" else {}
    return Step(_change(node, labels, {PLUGIN_WAS: None}))


def _change(node: ObjectMeta, labels: dict[str, Any], notes: dict[str, Any]) -> dict[str, Any]:
    change = {
        "labels": {key: value for key, value in labels.items() if node.labels.get(key) != value},
        "annotations": {k: value for k, value in notes.items() if node.annotations.get(k) != value},
    }
    return {field: values for field, values in change.items() if values}


def _paused(node: ObjectMeta) -> Wait | None:
    """The operator writes back the labels that it read before it paused, over any change."""
    for key, value in node.labels.items():
        if key.startswith(_OPERANDS) and "paused-for-" in value:
            fix = "let it finish; if it has failed, mend it first"
            return Wait(f"the GPU Operator's work on the node ({key}={value})", fix)
    return None


def _is_plugin(pod: Pod) -> bool:
    labels = pod.metadata.labels
    # The plugin's chart gives its other DaemonSets the same labels.
    runs_it = any("device-plugin" in container.name for container in pod.spec.containers)
    return runs_it and not _PLUGIN_PODS.isdisjoint(labels.items())


def _holders_wait(holders: Sequence[str]) -> list[Wait]:
    fix = "let them end, or delete them: this command evicts nobody"
    return [Wait(f"the holders of its cards: {_named(holders)}", fix)] if holders else []


def _named(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")

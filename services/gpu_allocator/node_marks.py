"""Tells the autoscalers to leave alone each node that holds a grant.

They cannot see grants: to them a node with only claims is empty, and one with small pods is waste.
Which marks are ours is written on the Node with them, so a new leader needs nothing from the old.
"""

import asyncio
from collections.abc import Mapping

from gpuweave.services.gpu_allocator.pace import Pace
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.api.node import MARKS, OUR_MARKS
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.cluster import Observer
from gpuweave.shared.kube.lease import Leadership
from gpuweave.shared.kube.node_editor import NodeEditor, Wanted
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Holder

# Long enough that a node which runs one short job after another is written once.
_LINGER_SECONDS = 30.0


def marked(annotations: Mapping[str, str]) -> Wanted:
    """A mark that someone else set stays theirs, whatever its value."""
    ours = _ours(annotations)
    keys = [key for key in MARKS if key in ours or key not in annotations]
    return {**dict.fromkeys(keys, "true"), OUR_MARKS: ",".join(keys) or None}


def unmarked(annotations: Mapping[str, str]) -> Wanted:
    return dict.fromkeys((*_ours(annotations), OUR_MARKS))


def _ours(annotations: Mapping[str, str]) -> list[str]:
    listed = [key.strip() for key in annotations.get(OUR_MARKS, "").split(",")]
    return [key for key in MARKS if key in listed and annotations.get(key) == "true"]


class NodeMarks(Observer):
    def __init__(
        self,
        kube: Kube,
        fleet: Fleet,
        leadership: Leadership,
        pace: Pace,
        linger_seconds: float = _LINGER_SECONDS,
    ) -> None:
        self._fleet = fleet
        self._linger_seconds = linger_seconds
        self._unmark_at: dict[str, float] = {}
        self._editor = NodeEditor(kube, leadership, "annotations", self._wanted, pace.wait)
        self._editor.on_gone = lambda node: self._unmark_at.pop(node, None)

    def holder_changed(self, old: Holder | None, new: Holder | None) -> None:
        for holder in (old, new):
            if holder is not None and _holds_cards(holder):
                self._unmark_at.pop(holder.node, None)
                self._editor.touch(holder.node)

    async def run(self) -> None:
        await self._editor.run()

    def _wanted(self, node: ObjectMeta) -> Wanted:
        state = self._fleet.nodes.get(node.name)
        if state and any(map(_holds_cards, state.holders.values())):
            return marked(node.annotations)
        if OUR_MARKS not in node.annotations:
            return {}
        loop = asyncio.get_running_loop()
        due = self._unmark_at.setdefault(node.name, loop.time() + self._linger_seconds)
        if loop.time() >= due:
            return unmarked(node.annotations)
        loop.call_at(due, self._editor.touch, node.name)
        return {}


def _holds_cards(holder: Holder) -> bool:
    return holder.has_grant or holder.grant_unreadable

"""Kubernetes Events. They are best effort: one that cannot be written is dropped."""

import logging
from typing import NamedTuple

from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind, ObjectMeta, timestamp
from gpuweave.shared.kube.client import Kube, KubeError

log = logging.getLogger(__name__)

EVENTS = Kind("events.k8s.io/v1", "events")
_LONGEST_NOTE_BYTES = 1024


class EventWriter(NamedTuple):
    """One service's Events about one kind of object."""

    kube: Kube
    service: str
    action: str
    api_version: str
    kind: str

    async def write(
        self, about: ObjectMeta, reason: str, note: str, *, warning: bool, at: float
    ) -> None:
        event = {
            "metadata": {"name": f"{about.name[:200].rstrip('.-')}.{int(at * 1e9):x}"},
            "eventTime": timestamp(at),
            "reportingController": names.SCHEDULER,
            "reportingInstance": self.service,
            "action": self.action,
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "note": note.encode()[:_LONGEST_NOTE_BYTES].decode(errors="ignore"),
            "regarding": {
                "apiVersion": self.api_version,
                "kind": self.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
        }
        try:
            await self.kube.create(EVENTS.path(about.namespace or "default"), event)
        except KubeError as error:
            log.debug("dropped an event for %s: %s", about.key, error)

"""Creates the GPUConnection of each client pod, which admission could not: it had no name then."""

import logging
from collections.abc import Container
from contextlib import suppress

import msgspec

from gpuweave.services.controller.workloads.linker import KIND
from gpuweave.services.controller.workloads.pods import Member
from gpuweave.shared.api import names
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import ObjectMeta, OwnerReference
from gpuweave.shared.api.workload import (
    CONNECTIONS,
    DEDICATED,
    REMOTE,
    WORKLOAD,
    ConnectionSpec,
    RemoteWorker,
)
from gpuweave.shared.kube.client import Conflict, Kube

log = logging.getLogger(__name__)


async def connect_client(kube: Kube, existing: Container[str], client: Member) -> None:
    """A connection of an earlier pod of this name goes first, and its going brings this back."""
    meta = client.metadata
    if not client.live or meta.key in existing or (spec := _spec(meta)) is None:
        return
    owner = OwnerReference("Pod", meta.name, meta.uid, True, "v1")
    connection = {
        "apiVersion": names.API_VERSION,
        "kind": KIND,
        "metadata": ObjectMeta(name=meta.name, owner_references=(owner,)),
        "spec": spec,
    }
    with suppress(Conflict):
        await kube.create(CONNECTIONS.path(meta.namespace), connection)


def _spec(client: ObjectMeta) -> ConnectionSpec | None:
    annotations = client.annotations
    if REMOTE in annotations:
        try:
            return ConnectionSpec(remote=decode_json(annotations[REMOTE], RemoteWorker))
        except msgspec.DecodeError as error:
            log.warning(
                "ignoring the client %s, whose %s was edited: %s", client.key, REMOTE, error
            )
            return None
    if WORKLOAD not in annotations:
        return None
    dedicated = annotations.get(DEDICATED, "").strip().lower() == "true"
    return ConnectionSpec(annotations[WORKLOAD].strip(), dedicated)

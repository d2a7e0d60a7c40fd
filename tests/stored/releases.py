"""The captured releases, and how to put one into an empty sandbox."""

import json
import re
import time
from pathlib import Path

from gpuweave.sandbox.waiting import NotYet, wait_until
from gpuweave.shared.api import names
from gpuweave.shared.api.meta import Kind
from gpuweave.shared.api.webhook_configuration import CONFIGURATION_NAME, CONFIGURATIONS
from gpuweave.shared.bus.kv import ABSENT
from gpuweave.shared.kube.client import JSON_PATCH, KubeRefusal
from tests.stored.contents import BUCKETS, KINDS

RELEASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parent / "captured").glob("*.json"))
}
_POLICY_BINDINGS = Kind("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings")
_UID = re.compile(r"(?<![-\w])[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DEADLINE = re.compile(r'(?<="expiresAt":)[\d.]+|(?<="closedUntil":)[\d.]+')


async def restore(world, release):
    """Before any service runs. Returns the release with the UIDs that the API server gave.

    Beside those, only the leases change: they have as long to run as when they were captured.
    """
    uids = {}

    def renamed(value):
        return json.loads(_UID.sub(lambda uid: uids.get(uid[0], uid[0]), json.dumps(value)))

    # A bound pod cannot be created past admission.
    await world.kube.delete(_POLICY_BINDINGS.path())
    await _set_failure_policy(world, "Ignore")
    for item in release["objects"]:
        uids[item["metadata"]["uid"]] = await _create(world, renamed(item))
    await _set_failure_policy(world, "Fail")

    release = renamed(release)
    since = time.time() - release["capturedAt"]
    for name, values in release["buckets"].items():
        async with world.bucket(BUCKETS[name], name) as bucket:
            await bucket.open()
            for key, value in values.items():
                later = _DEADLINE.sub(lambda at: str(float(at[0]) + since), value)
                await bucket.write(key, later.encode(), ABSENT)
    return release


async def _set_failure_policy(world, policy):
    path = CONFIGURATIONS.path(name=CONFIGURATION_NAME)
    steps = [
        {"op": "replace", "path": f"/webhooks/{index}/failurePolicy", "value": policy}
        for index in range(len((await world.get(path))["webhooks"]))
    ]
    await world.kube.patch(path, steps, JSON_PATCH)


async def _create(world, item):
    metadata = item["metadata"]
    del metadata["uid"], metadata["resourceVersion"]
    path = KINDS[item["kind"]][0].path(metadata.get("namespace", ""))
    # A CRD that has lost a field would otherwise drop it in silence.
    strict = {"fieldValidation": "Strict"}
    created = {}

    async def create():
        try:
            created.update(json.loads(await world.kube.create(path, item, query=strict)))
        except KubeRefusal as error:
            if re.search("ValidatingAdmissionPolicy|calling webhook", str(error)):
                raise NotYet(str(error)) from error
            raise

    await wait_until("admission is still on", create)
    if "status" in item and created.get("status") != item["status"]:
        status = {"status": item["status"]}
        path = f"{path}/{metadata['name']}/status"
        content_type = "application/merge-patch+json"
        reply = await world.kube.call(
            "PATCH", path, status, query=strict, content_type=content_type
        )
        created = json.loads(reply)
    if item["apiVersion"] == names.API_VERSION:
        assert (created.get("spec"), created.get("status")) == (
            item.get("spec"),
            item.get("status"),
        )
    return created["metadata"]["uid"]

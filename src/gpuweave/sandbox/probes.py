"""Checks that a service does its job, which it may not yet do when its process is ready."""

import msgspec
import nats
from nats.errors import Error as NatsError

from gpuweave.sandbox.waiting import NotYet, wait_until
from gpuweave.shared.api.names import PREFIX, SCHEDULER
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.kube.client import Kube


async def wait_for_admission(kube: Kube) -> None:
    """The API server notices a webhook's configuration and certificate with a delay."""
    pod = {
        "metadata": {"generateName": "probe-", "annotations": {f"{PREFIX}share": "0.5"}},
        "spec": {"containers": [{"name": "main", "image": "probe"}]},
    }

    async def admitted() -> None:
        reply = await kube.create(PODS.path("default"), pod, query={"dryRun": "All"})
        if msgspec.json.decode(reply, type=Pod).spec.scheduler_name != SCHEDULER:
            raise NotYet("a pod that asks for a share comes back unchanged")

    await wait_until("admission does not work", admitted)


async def wait_for_allocator(nats_url: str) -> None:
    """A replica is ready as a standby; only a leader answers."""

    async def answers() -> None:
        try:
            reply = await connection.request("gpuweave.v1.gpu.usage", b"{}", timeout=5)
        except NatsError as error:
            raise NotYet(str(error)) from error
        if error_reply := msgspec.json.decode(reply.data).get("error"):
            raise NotYet(str(error_reply))

    async with await nats.connect(nats_url) as connection:
        await wait_until("gpu-allocator does not answer on the bus", answers)

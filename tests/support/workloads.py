"""Drives GPUWorkloads and their clients in a bare sandbox, where no kubelet makes a pod ready."""

import itertools
from contextlib import asynccontextmanager, suppress

from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.workload import CONNECTIONS, OWNER_LABEL, WORKLOADS
from gpuweave.shared.kube.client import STRATEGIC_PATCH, NotFound
from tests.services.webhook.manifests import container, own_namespace, resource
from tests.support.world import NOW, eventually


def template(share="0.5", **fields):
    return {
        "metadata": {"annotations": {"gpuweave.io/share": share}},
        "spec": {"containers": [container(**fields)]},
    }


def name_of(item):
    return item["metadata"]["name"]


def is_ready(pod):
    conditions = {(c["type"], c["status"]) for c in pod["status"].get("conditions", ())}
    return ("Ready", "True") in conditions and "deletionTimestamp" not in pod["metadata"]


class Team:
    """One namespace."""

    def __init__(self, pods):
        self.pods, self.kube, self.namespace = pods, pods.kube, pods.namespace
        self._hosts = itertools.count(1)

    async def add(self, replicas, pod=None, **spec):
        spec = {"replicas": replicas, "template": pod or template(), **spec}
        await self.kube.create(WORKLOADS.path(self.namespace), resource("GPUWorkload", "w", spec))

    async def edit(self, **spec):
        await self.kube.patch(WORKLOADS.path(self.namespace, "w"), {"spec": spec})

    async def workers_now(self):
        query = {"labelSelector": OWNER_LABEL}
        return (await self.kube.get(self.pods.path(), dict, query=query))["items"]

    async def workers(self, count, without=None):
        async def check():
            workers = await self.workers_now()
            assert len(workers) == count
            assert without is None or all(
                worker["metadata"]["uid"] != without["metadata"]["uid"] for worker in workers
            )
            return (workers,)

        return (await eventually(check))[0]

    async def set_ready(self, pod, ready=True):
        """Returns its IP."""
        ip = pod["status"].get("podIP") or f"10.0.0.{next(self._hosts)}"
        conditions = [{"type": "Ready", "status": str(ready)}]
        await self.set_status(pod, phase="Running", podIP=ip, conditions=conditions)
        pod["status"]["podIP"] = ip
        return ip

    async def set_status(self, pod, **status):
        path = self.pods.path(name_of(pod), "status")
        await self.kube.patch(path, {"status": status}, STRATEGIC_PATCH)

    async def status(self, kind, name, reason, **fields):
        async def check():
            item = await self.kube.find(kind.path(self.namespace, name), dict)
            assert item
            status = item.get("status", {})
            assert status.get("observedGeneration") == item["metadata"]["generation"]
            assert status["conditions"][0]["reason"] == reason
            assert {key: status.get(key) for key in fields} == fields
            return status | {"message": status["conditions"][0]["message"]}

        return await eventually(check)

    async def workload(self, reason, **fields):
        return await self.status(WORKLOADS, "w", reason, **fields)

    async def connection(self, name, reason="Connected", **fields):
        return await self.status(CONNECTIONS, name, reason, **fields)


@asynccontextmanager
async def own_team(kube, labels=None):
    async with own_namespace(kube, labels) as pods:
        try:
            yield Team(pods)
        finally:
            await kube.delete(WORKLOADS.path(pods.namespace))
            with suppress(NotFound):
                await kube.delete(PODS.path(pods.namespace), NOW)
            with suppress(NotFound):
                await kube.delete(CONNECTIONS.path(pods.namespace))

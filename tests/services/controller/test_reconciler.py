import asyncio
from types import SimpleNamespace

import pytest

from gpuweave.services.controller.reconciler import Reconciler
from gpuweave.shared.api.meta import CONFIG_MAPS, KubeObject, ObjectMeta
from gpuweave.shared.kube.client import KubeRefusal, KubeUnreachable


@pytest.mark.parametrize(
    ("error", "pauses"),
    [(KubeRefusal(403, "forbidden"), False), (KubeUnreachable("no answer"), True)],
    ids=["refused", "unreachable"],
)
async def test_a_failure_is_retried_and_only_an_outage_holds_up_others(error, pauses):
    seen, retried = [], asyncio.Event()

    async def reconcile(item):
        seen.append(item.metadata.name)
        if seen == ["bad"]:
            asyncio.get_running_loop().call_soon(seen.append, "pause")
            raise error
        if item.metadata.name == "bad":
            retried.set()

    async def held():
        pass

    reconciler = Reconciler(None, CONFIG_MAPS, KubeObject, reconcile)
    for name in ("bad", "good"):
        reconciler.informer.objects[name] = KubeObject(ObjectMeta(name))
        reconciler.requeue(name)
    loop = asyncio.create_task(reconciler.run(SimpleNamespace(held=held)))
    await asyncio.wait_for(retried.wait(), 20)
    loop.cancel()
    assert seen[1] == ("pause" if pauses else "good")
    assert "good" in seen

"""A takeover gives up on a pod only if the API server will never let it write there."""

import pytest
from aiohttp import web

from benchmarks.proxy import proxy_for
from gpuweave.services.gpu_allocator.fence import fence_unbound_pods
from gpuweave.shared.api import names
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.kube.client import Kube
from tests.support.world import world_on


@pytest.mark.parametrize(
    ("statuses", "is_fenced"),
    [([429, 503, 504] * 2 + [429], True), ([403], True), ([403, 403], False)],
    ids=["overloaded", "just-started", "forbidden"],
)
async def test_only_a_lasting_refusal_ends_the_fencing(sandbox, tmp_path, statuses, is_fenced):
    left = list(statuses)

    async def refuse(request, forward):
        return web.json_response({"message": "not now"}, status=left.pop(0))

    async with (
        world_on(sandbox) as world,
        proxy_for(sandbox.service_kubeconfig("gpu-allocator"), tmp_path) as proxy,
        await Kube.connect(proxy.kubeconfig) as kube,
    ):
        await world.create("a", {"share": "1"})
        await world.waiting("a", "")
        proxy.rules.append((lambda request: request.method == "PATCH" and bool(left), refuse))

        unfenced = await fence_unbound_pods(kube)

        stored = await kube.get(PODS.path(world.namespace, "a"), Pod)
    assert (names.FENCE in stored.metadata.annotations) == is_fenced
    assert [pod.metadata.name for pod in unfenced] == ([] if is_fenced else ["a"])

import msgspec

from gpuweave.sandbox.install import apply
from gpuweave.shared.api.gpu_node import GPU_NODES, CardSpec, GpuNode, GpuNodeSpec
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.kube.client import Kube


async def test_every_field_of_a_gpu_node_survives_the_api_server(control_plane):
    card = CardSpec("GPU-1", 3, "NVIDIA A40", 46068, 149.7, healthy=False, link="a", numa=1)
    assert all(value is not None for value in msgspec.structs.astuple(card))
    spec = GpuNodeSpec((card, CardSpec("GPU-2", 4, "NVIDIA A40", 46068, link=0)))
    sent = {"apiVersion": API_VERSION, "kind": "GPUNode", "metadata": {"name": "all"}, "spec": spec}

    async with await Kube.connect(control_plane.kubeconfig) as kube:
        await apply(kube, GPU_NODES, sent)
        stored = await kube.get(GPU_NODES.path(name="all"), GpuNode)
        await kube.delete(GPU_NODES.path(name="all"))

    assert stored.spec == spec

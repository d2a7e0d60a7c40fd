import pytest

from gpuweave.shared.kube.client import Kube


@pytest.fixture
async def kube(control_plane):
    async with await Kube.connect(control_plane.kubeconfig) as client:
        yield client

"""One pod that is always refused holds up no takeover."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from gpuweave.services.gpu_allocator import fence
from gpuweave.shared.kube.client import KubeRefusal
from tests.support.builders import stored_pod


@pytest.mark.parametrize("status", [403, 422, 429, 503])
async def test_the_other_pods_are_fenced_with_no_pause(status, monkeypatch):
    listing = SimpleNamespace(items=[stored_pod("refused"), stored_pod("other")])
    monkeypatch.setattr(fence, "list_all", AsyncMock(return_value=listing))
    monkeypatch.setattr(fence, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(fence, "_SECOND_PASS_SECONDS", 3600)

    async def patch(path, body):
        await asyncio.sleep(0)
        if "refused" in path:
            raise KubeRefusal(status, "no", retry_after=3600)

    unfenced = await asyncio.wait_for(fence.fence_unbound_pods(SimpleNamespace(patch=patch)), 20)

    assert [pod.metadata.name for pod in unfenced] == ["refused"]

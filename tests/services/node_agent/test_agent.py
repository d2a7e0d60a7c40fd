import asyncio

import pytest
from prometheus_client import CollectorRegistry

from gpuweave.sandbox.hardware import cards_of
from gpuweave.sandbox.machines import add_machines
from gpuweave.sandbox.nvml import SimulatedNvml
from gpuweave.services.node_agent.agent import Agent, DriverReplaced
from gpuweave.services.node_agent.metrics import UsageMetrics
from gpuweave.services.node_agent.nvml import Nvml
from gpuweave.services.node_agent.settings import AgentSettings
from gpuweave.shared.api.gpu_node import GPU_NODES
from gpuweave.shared.api.node import NODES
from gpuweave.shared.kube.client import Kube
from tests.support.builders import machine
from tests.support.world import eventually


async def test_it_lets_go_of_nvml_for_an_upgrade_and_ends_afterwards(control_plane):
    node = machine("upgraded")
    library = SimulatedNvml(cards_of(node))
    settings = AgentSettings(node_name=node.name, poll_seconds=0.05)

    async def label(value):
        labels = {"nvidia.com/gpu-driver-upgrade-state": value}
        await kube.patch(NODES.path(name=node.name), {"metadata": {"labels": labels}})

    async with await Kube.connect(control_plane.kubeconfig) as kube:
        await add_machines(kube, [node])
        agent = Agent(kube, Nvml(library), settings, UsageMetrics(CollectorRegistry()))
        running = asyncio.create_task(agent.run())
        try:
            await eventually(lambda: asyncio.sleep(0, library.users == 1))
            await label("pod-restart-required")
            await eventually(lambda: asyncio.sleep(0, library.users == 0))
            await label("validation-required")
            with pytest.RaisesGroup(DriverReplaced):
                await running
        finally:
            running.cancel()
            await kube.delete(NODES.path(name=node.name))
            await kube.delete(GPU_NODES.path(name=node.name))
    assert library.users == 0

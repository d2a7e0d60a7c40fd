"""The node-agent service."""

from gpuweave.services.node_agent.agent import Agent
from gpuweave.services.node_agent.metrics import UsageMetrics
from gpuweave.services.node_agent.nvml import Nvml
from gpuweave.services.node_agent.settings import AgentSettings
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.runner import Runtime, Service


async def main(runtime: Runtime, settings: AgentSettings) -> None:
    if not settings.node_name:
        raise GpuweaveError("set GPUWEAVE_NODE_NAME to the name of this machine's Node")
    agent = Agent(runtime.kube, Nvml(), settings, UsageMetrics(runtime.metrics))
    runtime.spawn("agent", agent.run())
    await agent.synced()
    runtime.ready()
    await runtime.stopping()


SERVICE = Service("node-agent", AgentSettings, main)

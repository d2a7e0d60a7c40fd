"""Starts dpu-selector: every replica answers, and the leader labels the Nodes."""

from gpuweave.services.dpu_selector.directory import Directory
from gpuweave.services.dpu_selector.queries import Queries
from gpuweave.services.dpu_selector.rules import node_label
from gpuweave.shared.api import dpu_messages as messages
from gpuweave.shared.api import names
from gpuweave.shared.api.dpu import DPU_NODES, DPUS, Dpu, DpuNode
from gpuweave.shared.api.meta import ObjectMeta
from gpuweave.shared.bus.server import BusServer
from gpuweave.shared.kube.informer import Informer
from gpuweave.shared.kube.node_editor import NodeEditor, Wanted
from gpuweave.shared.leading import connected, leading
from gpuweave.shared.runner import Runtime, Service
from gpuweave.shared.settings import Settings

_NAME = "dpu-selector"
_DRAIN_SECONDS = 1


async def main(runtime: Runtime, settings: Settings) -> None:
    directory = Directory()

    def labels_of(node: ObjectMeta) -> Wanted:
        return {names.DPU: node_label(directory.of_node(node.name))}

    async with connected(runtime, settings, _NAME) as (watches, bus):
        dpus = Informer(watches, DPUS.path(), Dpu, directory.dpu_changed, optional=True)
        hosts = Informer(
            watches, DPU_NODES.path(), DpuNode, directory.dpu_node_changed, optional=True
        )
        runtime.spawn("DPU watch", dpus.run())
        runtime.spawn("DPUNode watch", hosts.run())
        await dpus.synced.wait()
        await hosts.synced.wait()
        queries = Queries(directory, lambda: dpus.served)
        server = BusServer(bus, runtime.tracer, runtime.metrics)
        await server.serve(messages.GET, queries.get)
        await server.serve(messages.LIST, queries.page)
        async with leading(runtime, watches, settings, _NAME) as term:
            editor = NodeEditor(runtime.kube, term.leadership, "labels", labels_of)
            directory.on_node_change = editor.touch
            runtime.spawn("labels", editor.run())
            await runtime.stopping()
            await server.drain(_DRAIN_SECONDS)


SERVICE = Service(_NAME, Settings, main)

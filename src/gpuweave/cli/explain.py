"""`gpuweave explain`."""

import asyncio
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from gpuweave.cli.connections import Context, Json, connect_bus, read_cluster
from gpuweave.cli.output import print_json, printable, say, spinner, table
from gpuweave.shared.api.gpu_messages import EXPLAIN, ExplainReply, ExplainRequest, State
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube, default_namespace
from gpuweave.shared.placement.report import report_pod

_SHOWN = 20
_EVERY_NODE = 1 << 30


def explain(
    pod: str,
    /,
    *,
    namespace: Annotated[str | None, Parameter(alias="-n")] = None,
    all_nodes: Annotated[bool, Parameter(negative=())] = False,
    context: Context = None,
    json: Json = False,
) -> None:
    """Say why a pod waits, node by node, and what would make it fit.

    The allocator at NATS_URL answers. Without it, the answer comes from the API server alone.

    Parameters
    ----------
    pod
        NAME, or NAMESPACE/NAME.
    namespace
        Default: the kubeconfig context's.
    all_nodes
        List every node, not only the nearest 20. JSON always does.
    """
    prefix, _, name = pod.strip().rpartition("/")
    if prefix and prefix not in ("pod", "pods"):
        namespace = prefix
    namespace = namespace or default_namespace(context)
    with spinner("Asking"):
        reply = asyncio.run(_ask(namespace, name, all_nodes or json, context))
    if json:
        print_json(reply)
    else:
        print(render(f"{namespace}/{name}", reply))


async def _ask(namespace: str, name: str, every_node: bool, context: str | None) -> ExplainReply:
    try:
        return await _ask_allocator(namespace, name, every_node)
    except GpuweaveError as error:
        silence = error
    async with await Kube.connect(context=context) as kube:
        cluster = await read_cluster(kube)
    pod = cluster.pods.objects.get(f"{namespace}/{name}")
    if pod is None:
        elsewhere = [key for key in cluster.pods.objects if key.endswith(f"/{name}")]
        hint = (
            f"Did you mean {elsewhere[0]}?"
            if elsewhere
            else "`gpuweave top` lists those that wait."
        )
        raise GpuweaveError(f"there is no pod {name!r} in the namespace {namespace}. {hint}")
    say(f"Answering from the API server, without claims made on the bus: {silence}.")
    reply = report_pod(cluster.fleet, pod, 0, _EVERY_NODE if every_node else _SHOWN)
    if reply.state is State.FITS:
        return replace(
            reply, summary=f"{reply.summary} If it stays, check that gpu-allocator runs."
        )
    return reply


async def _ask_allocator(namespace: str, name: str, every_node: bool) -> ExplainReply:
    request = ExplainRequest(namespace=namespace, pod=name, limit=200 if every_node else _SHOWN)
    async with await connect_bus() as bus:
        reply = await bus.call(EXPLAIN, request, timeout=3)
        while every_node and reply.next:
            page = await bus.call(EXPLAIN, replace(request, cursor=reply.next), timeout=3)
            reply = replace(reply, nodes=reply.nodes + page.nodes, next=page.next)
    return reply


def render(title: str, reply: ExplainReply) -> str:
    parts = [printable(f"{title}: {reply.summary}")]
    rows = []
    for verdict in reply.nodes:
        causes = [(miss.message, miss.fix) for miss in verdict.misses] or [("fits", "")]
        rows += [("" if line else verdict.node, *cause) for line, cause in enumerate(causes)]
    if rows:
        parts.append(table(("NODE", "WHY NOT", "WHAT WOULD HELP"), rows))
    if reply.next:
        parts.append(f"{reply.node_count - len(reply.nodes)} more nodes: add --all-nodes.")
    return "\n\n".join(parts)

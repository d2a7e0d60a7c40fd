"""`gpuweave top`."""

import asyncio
from datetime import datetime
from typing import Annotated

from cyclopts import Parameter

from gpuweave.cli.connections import Context, Json, connect_bus, read_cluster
from gpuweave.cli.output import print_json, say, spinner
from gpuweave.cli.overview import Overview, overview_of, render
from gpuweave.shared.api.gpu_messages import LIST, ListRequest
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import Claim, claim_holder


def top(
    *,
    namespace: Annotated[str | None, Parameter(alias="-n")] = None,
    context: Context = None,
    json: Json = False,
) -> None:
    """Show every card and who holds it, and the pods that wait.

    Pods are read from the API server, and claims from the allocator at NATS_URL.

    Parameters
    ----------
    namespace
        Show only the cards that this namespace uses, and its waiting pods.
    """
    with spinner("Reading the cluster"):
        overview = asyncio.run(_read(namespace, context))
    if json:
        print_json(overview)
    else:
        print(render(overview))


async def _read(namespace: str | None, context: str | None) -> Overview:
    async with await Kube.connect(context=context) as kube:
        cluster = await read_cluster(kube)
    try:
        await _add_claims(cluster.fleet)
    except GpuweaveError as error:
        say(f"Claims made on the bus are not shown: {error}.")
    return overview_of(cluster, namespace)


async def _add_claims(fleet: Fleet) -> None:
    async with await connect_bus() as bus:
        cursor = ""
        while True:
            page = await bus.call(LIST, ListRequest(kind="claim", cursor=cursor), timeout=3)
            for item in page.items:
                claim = Claim(datetime.fromisoformat(item.expires_at or "").timestamp(), "")
                fleet.add(claim_holder(item.namespace, item.name, item.node, item.gpus, claim))
            if not (cursor := page.next):
                return

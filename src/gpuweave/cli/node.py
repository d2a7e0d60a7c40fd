"""`gpuweave node`."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Annotated, Any

from cyclopts import App, Parameter, validators

from gpuweave.cli.connections import Context, connect_bus
from gpuweave.cli.handover import (
    Seen,
    Step,
    Wait,
    adopt_step,
    closing_change,
    release_step,
)
from gpuweave.cli.output import printable, say
from gpuweave.cli.signals import until_signal
from gpuweave.shared.api import gpu_messages as messages
from gpuweave.shared.api.egpu import EGPUS, Egpu
from gpuweave.shared.api.gpu_node import GPU_NODES, GpuNode
from gpuweave.shared.api.meta import Kind, KubeObject
from gpuweave.shared.api.node import (
    DRA_DRIVER,
    NODES,
    PLUGIN,
    RELEASED,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
    Node,
    ResourceClaim,
    ResourceSlice,
)
from gpuweave.shared.api.pod import PODS, Pod
from gpuweave.shared.api.reasons import Cause
from gpuweave.shared.backoff import Backoff
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.bus.errors import BusError
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Conflict, Kube, KubeUnreachable, NotFound
from gpuweave.shared.kube.listing import T, list_all
from gpuweave.shared.placement.holder import bound_holder

node = App(
    name="node",
    help="Move a node between its device plugin and gpuweave.",
    default_parameter=Parameter(negative=()),
)

Name = Annotated[str, Parameter(name="NODE", help="The node's name.")]
Timeout = Annotated[
    float, Parameter(help="Seconds to wait.", validator=validators.Number(gte=0, lte=7 * 86400))
]
NoWait = Annotated[bool, Parameter(help="Do what can be done at once, and say what is left.")]

_NODE_NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")
_PAGE = 500


@node.command
def adopt(
    name: Name, /, *, timeout: Timeout = 600, no_wait: NoWait = False, context: Context = None
) -> None:
    """Take a node over from its device plugin. Pods that run there are left to end.

    It is safe to interrupt and to repeat.
    """

    async def work() -> None:
        async with await Kube.connect(context=context) as kube:
            handover = _Handover(kube, name)
            if not await handover.follow(handover.adopt_step, timeout, no_wait):
                return
            print(f"{handover.name} is adopted.")
            gpu_node = await kube.find(GPU_NODES.path(name=handover.name), GpuNode)
            if not (gpu_node and gpu_node.spec.gpus):
                say(
                    f"No GPUNode lists its cards, so none can be granted yet. Create a GPUNode "
                    f"named {handover.name}: see docs/adopting.md."
                )

    _run(work())


@node.command
def release(
    name: Name,
    /,
    *,
    timeout: Timeout = 600,
    no_wait: NoWait = False,
    ignore_claims: bool = False,
    context: Context = None,
) -> None:
    """Stop granting a node's cards, and give it back to its device plugin once nobody holds one.

    It is safe to interrupt and to repeat. `gpuweave node adopt` calls it off.

    Parameters
    ----------
    ignore_claims
        Do not ask the allocator, which alone knows of claims made on the bus.
        For use when gpuweave has been stopped or uninstalled.
    """

    async def work() -> None:
        async with await Kube.connect(context=context) as kube:
            handover = _Handover(kube, name)
            if ignore_claims:
                done = await handover.follow(lambda: handover.release_step(None), timeout, no_wait)
            else:
                async with await _bus_for_release(context, kube) as bus:
                    done = await handover.follow(
                        lambda: handover.release_step(bus), timeout, no_wait
                    )
            if done:
                print(f"{handover.name} is released.")
                if (await handover.read_node()).metadata.labels.get(PLUGIN) == "false":
                    say(f"Its device plugin stays off while it has the label {PLUGIN}=false.")

    _run(work())


def _run(work: Coroutine[Any, Any, None]) -> None:
    if signal := asyncio.run(until_signal(work)):
        say("Stopped. What was done stays done: run the command again to finish.")
        sys.exit(128 + signal)


async def _bus_for_release(context: str | None, kube: Kube) -> Bus:
    try:
        return await connect_bus(context, kube)
    except GpuweaveError as error:
        raise GpuweaveError(f"{error}. If gpuweave no longer runs, add --ignore-claims") from error


class _Handover:
    def __init__(self, kube: Kube, name: str) -> None:
        self.name = name.strip().removeprefix("node/")
        if not _NODE_NAME.fullmatch(self.name):
            raise GpuweaveError(f"{name!r} is not a node's name: `kubectl get nodes` lists them")
        self._kube = kube
        self._version = ""
        self._allocator_knows = False

    async def follow(
        self, next_step: Callable[[], Awaitable[Step]], timeout: float, no_wait: bool
    ) -> bool:
        """Says whether the last step was reached."""
        clock = asyncio.get_running_loop().time
        deadline, backoff = clock() + timeout, Backoff(first=0.2, longest=3)
        shown: Sequence[Wait] = ()
        while True:
            try:
                step = await next_step()
                if step.change:
                    await self._write(step.change)
                    continue
            except KubeUnreachable as error:
                if not shown:
                    raise
                step = Step(waits=[Wait(f"the API server ({error})", "bring it back")])
            if not step.waits:
                return True
            for wait in step.waits:
                if wait not in shown:
                    say(f"Waiting for {printable(wait.what)}.")
            shown = step.waits
            if no_wait:
                say("Not finished: run the command again to go on.")
                return False
            if clock() >= deadline:
                left = "".join(f"\n  {printable(wait.what)}: {wait.fix}" for wait in shown)
                raise GpuweaveError(
                    f"gave up after {timeout:g} s. Run the command again to go on. "
                    f"{self.name} still waits for:{left}"
                )
            await backoff.wait()

    async def read_node(self) -> Node:
        found = await self._kube.find(NODES.path(name=self.name), Node)
        if found is None:
            raise GpuweaveError(f"there is no node {self.name}: `kubectl get nodes` lists them")
        self._version = found.metadata.resource_version
        return found

    async def adopt_step(self) -> Step:
        found = await self.read_node()
        try:
            await self._kube.get(GPU_NODES.path(), KubeObject, query={"limit": "1"})
        except NotFound as error:
            raise GpuweaveError(
                "this cluster lacks gpuweave's CRDs. Install the chart, or check KUBECONFIG"
            ) from error
        on_node = f"spec.nodeName={self.name},spec.driver={DRA_DRIVER}"
        slices = await self._list(RESOURCE_SLICES, ResourceSlice, on_node)
        claims = await self._list(RESOURCE_CLAIMS, ResourceClaim)
        seen = Seen(
            found,
            await self._pods(),
            any(one.spec.devices for one in slices),
            [claim.metadata.key for claim in claims if self.name in claim.nodes_with_cards()],
        )
        return adopt_step(seen)

    async def release_step(self, bus: Bus | None) -> Step:
        metadata = (await self.read_node()).metadata
        if change := closing_change(metadata):
            self._allocator_knows = False
            return Step(change)
        try:
            if bus and not await self._is_closed(bus):
                fix = "check that NATS_URL and the kubeconfig are of one cluster, and read its log"
                return Step(waits=[Wait("the allocator to see that the node is closed", fix)])
            grants = await self._grants(bus) if bus else set()
        except BusError as error:
            fix = "start gpu-allocator; if it is gone for good, add --ignore-claims"
            return Step(waits=[Wait(f"the allocator ({error})", fix)])
        return release_step(metadata, sorted(grants | await self._stored_holders()))

    async def _is_closed(self, bus: Bus) -> bool:
        """Its cache may lag behind the label. Once it has caught up, holders can only leave."""
        if not self._allocator_knows:
            asked = messages.ExplainRequest(_PAGE, request=messages.Wanted(share=1))
            self._allocator_knows = any(
                [
                    miss.message == RELEASED or miss.cause is Cause.NO_CARDS
                    async for page in bus.pages(messages.EXPLAIN, asked)
                    for verdict in page.nodes
                    if verdict.node == self.name
                    for miss in verdict.misses
                ]
            )
        return self._allocator_knows

    async def _grants(self, bus: Bus) -> set[str]:
        pages = bus.pages(messages.LIST, messages.ListRequest(node=self.name))
        return {f"{i.kind} {i.namespace}/{i.name}" async for page in pages for i in page.items}

    async def _stored_holders(self) -> set[str]:
        pods = map(bound_holder, await self._pods())
        return {
            *(f"pod {p.namespace}/{p.name}" for p in pods if p.may_use_cards),
            *(
                f"egpu {egpu.metadata.key}"
                for egpu in await self._list(EGPUS, Egpu)
                if egpu.spec.node_name == self.name and egpu.status and egpu.status.gpus
            ),
        }

    async def _pods(self) -> list[Pod]:
        pods = await self._list(PODS, Pod, f"spec.nodeName={self.name}")
        return [pod for pod in pods if not pod.finished]

    async def _list(self, kind: Kind, type_: type[T], fields: str = "") -> list[T]:
        """Empty if the cluster does not have the kind."""
        try:
            return (await list_all(self._kube, kind.path(), type_, {"fieldSelector": fields})).items
        except NotFound:
            return []

    async def _write(self, change: dict[str, Any]) -> None:
        """Does nothing if the Node has changed since it was read."""
        with suppress(Conflict):
            patch = {"metadata": {"resourceVersion": self._version, **change}}
            await self._kube.patch(NODES.path(name=self.name), patch)
            for key, value in change.get("labels", {}).items():
                say(f"Removed the label {key}." if value is None else f"Labelled {key}={value}.")

"""The installation under examination. What several checks need is read once."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gpuweave.cli.bus_route import bus_of
from gpuweave.cli.doctor.findings import Finding, Status
from gpuweave.cli.doctor.trial import admit, trial_pod
from gpuweave.cli.installation import (
    LABEL,
    OUR_WEBHOOKS,
    install_namespace,
    stated_namespace,
)
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.api.gpu_node import GPU_NODES, GpuNode
from gpuweave.shared.api.meta import CONFIG_MAPS, ConfigMap, Kind, KubeObject, Record
from gpuweave.shared.api.names import BUS_CONFIG_MAP
from gpuweave.shared.api.node import NODES, Node, NodeStatus
from gpuweave.shared.api.pod import PODS
from gpuweave.shared.api.runtime_class import RUNTIME_CLASSES, RuntimeClass
from gpuweave.shared.api.webhook_configuration import (
    Configuration,
)
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube, KubeRefusal, NotFound
from gpuweave.shared.kube.informer import T
from gpuweave.shared.kube.listing import list_all
from gpuweave.shared.kube.machines import Machines
from gpuweave.shared.placement.fleet import Fleet
from gpuweave.shared.placement.holder import bound_holder
from gpuweave.shared.placement.machine import Machine

R = TypeVar("R")

LIVE = "status.phase!=Succeeded,status.phase!=Failed"
_DAEMON_SETS = Kind("apps/v1", "daemonsets")
_REPLICATED = (Kind("apps/v1", "deployments"), Kind("apps/v1", "statefulsets"))


class _Handler(Record, frozen=True):
    name: str = ""


class _NodeStatus(NodeStatus, frozen=True):
    runtime_handlers: tuple[_Handler, ...] = ()


class RuntimeNode(Node, frozen=True):
    status: _NodeStatus = _NodeStatus()


class _RunnerSpec(Record, frozen=True):
    replicas: int | None = None


class _RunnerStatus(Record, frozen=True):
    ready_replicas: int = 0
    number_ready: int = 0
    desired_number_scheduled: int = 0


class Runner(KubeObject, frozen=True):
    """The Deployment, StatefulSet or DaemonSet of one part."""

    spec: _RunnerSpec
    status: _RunnerStatus = _RunnerStatus()

    @property
    def wanted(self) -> int:
        return self.spec.replicas or self.status.desired_number_scheduled

    @property
    def ready(self) -> int:
        return self.status.ready_replicas or self.status.number_ready


class Site:
    def __init__(self, kube: Kube, context: str | None, namespace: str, trials_in: str) -> None:
        self.kube = kube
        self.namespace = namespace
        """Where gpuweave is installed."""
        self.trials_in = trials_in
        """Where pods are tried."""
        self.context = context
        self.closing = AsyncExitStack()

    def command(self, program: str, arguments: str) -> str:
        """A command line that acts on this same cluster."""
        if not self.context:
            return f"{program} {arguments}"
        flag = "--kube-context" if program == "helm" else "--context"
        return f"{program} {arguments} {flag} {shlex.quote(self.context)}"

    def upgrade(self, options: str = "") -> str:
        arguments = f"upgrade --install gpuweave deploy/chart -n {self.namespace}"
        return self.command("helm", f"{arguments} --reset-then-reuse-values {options}".strip())

    def logs(self, component: str) -> str:
        selector = f"app.kubernetes.io/component={component}"
        return self.command("kubectl", f"logs -n {self.namespace} -l {selector} --all-containers")

    async def all(self, kind: Kind, type_: type[T], namespace: str = "", **query: str) -> list[T]:
        """Empty if the cluster does not have the kind."""
        try:
            return (await list_all(self.kube, kind.path(namespace), type_, query)).items
        except NotFound:
            return []

    @cached_property
    def bus(self) -> Awaitable[Bus]:
        async def connect() -> Bus:
            bus = await bus_of(self.kube, self.namespace, self.context)
            return await self.closing.enter_async_context(bus)

        return self._start(connect())

    async def reachable_bus(self) -> Bus:
        """For the checks that leave it to the bus's own to say why it is not."""
        try:
            return await self.bus
        except GpuweaveError as error:
            raise GpuweaveError("it needs the bus") from error

    @cached_property
    def webhooks(self) -> Awaitable[Configuration | None]:
        return self._start(self.kube.find(OUR_WEBHOOKS, Configuration))

    @cached_property
    def dry_run(self) -> Awaitable[ReviewedPod]:
        """A pod that asks for a GPU, as it would be stored."""
        return self._start(admit(self.kube, self.trials_in, trial_pod()))

    @cached_property
    def pods(self) -> Awaitable[Mapping[str, ReviewedPod]]:
        """Those that have not ended."""
        return self._by_key(PODS, ReviewedPod, fieldSelector=LIVE)

    @cached_property
    def nodes(self) -> Awaitable[Mapping[str, RuntimeNode]]:
        return self._by_key(NODES, RuntimeNode)

    @cached_property
    def gpu_nodes(self) -> Awaitable[Mapping[str, GpuNode]]:
        return self._by_key(GPU_NODES, GpuNode)

    @cached_property
    def handlers(self) -> Awaitable[Mapping[str, str]]:
        """By runtime class."""

        async def read() -> Mapping[str, str]:
            classes = await self.all(RUNTIME_CLASSES, RuntimeClass)
            return {one.metadata.name: one.handler for one in classes}

        return self._start(read())

    @cached_property
    def runners(self) -> Awaitable[Mapping[str, Runner]]:
        """By part. Empty where the services run outside the cluster."""

        async def read() -> Mapping[str, Runner]:
            # The agent has a namespace of its own.
            agent = "metadata.name=gpuweave-node-agent"
            found = await self.all(_DAEMON_SETS, Runner, labelSelector=LABEL, fieldSelector=agent)
            for kind in _REPLICATED:
                found += await self.all(kind, Runner, self.namespace, labelSelector=LABEL)
            return {runner.metadata.name.removeprefix("gpuweave-"): runner for runner in found}

        return self._start(read())

    async def is_off(self, service: str) -> bool:
        """Whether the chart runs the installation, and none of this service."""
        runners = await self.runners
        return bool(runners) and (service not in runners or runners[service].spec.replicas == 0)

    async def switch_on(self, service: str) -> str:
        first, *others = service.split("-")
        key = first + "".join(map(str.title, others))
        is_scaled_away = service in await self.runners
        if is_scaled_away:
            scale = f"scale -n {self.namespace} deployment/gpuweave-{service} --replicas=2"
            return f"{self.command('kubectl', scale)}, and keep the chart's {key}.replicas above 0"
        return self.upgrade(f"--set {key}.enabled=true")

    async def has_outside_bus(self) -> bool:
        settings = await self.kube.find(CONFIG_MAPS.path(self.namespace, BUS_CONFIG_MAP), ConfigMap)
        return bool(settings and settings.data.get("url"))

    @cached_property
    def fleet(self) -> Awaitable[Fleet]:
        """The nodes and what pods hold there, by the API server alone."""

        async def read() -> Fleet:
            fleet = Fleet()

            def changed(name: str, machine: Machine | None) -> None:
                fleet.set_machine(name, machine)

            machines = Machines(self.kube, self.namespace, changed)
            for informer in (*machines.configuration, *machines.inventory):
                await informer.load()
            for pod in (await self.pods).values():
                if pod.spec.node_name:
                    fleet.add(bound_holder(pod))
            return fleet

        return self._start(read())

    def _by_key(self, kind: Kind, type_: type[T], **query: str) -> Awaitable[Mapping[str, T]]:
        async def read() -> Mapping[str, T]:
            return {item.metadata.key: item for item in await self.all(kind, type_, **query)}

        return self._start(read())

    def _start(self, work: Coroutine[Any, Any, R]) -> Awaitable[R]:
        task = asyncio.create_task(work)
        self.closing.callback(task.cancel)
        return task


Check = Callable[[Site], Awaitable[list[Finding]]]


@asynccontextmanager
async def open_site(context: str | None, named: str | None, trials_in: str) -> AsyncIterator[Site]:
    async with await Kube.connect(context=context) as kube:
        # With no API server, or no login, one message says more than a list of checks.
        await kube.call("GET", "/api")
        namespace = await install_namespace(kube, named)
        # Looking in the wrong place, it would take every service for switched off.
        if (stated := await stated_namespace(kube)) not in (None, namespace):
            raise GpuweaveError(
                f"GPUWEAVE_NAMESPACE is {namespace}, but gpuweave is in {stated}. Unset it"
            )
        site = Site(kube, context, namespace, trials_in)
        async with site.closing:
            yield site


async def run_checks(site: Site, checks: Mapping[str, Check], unknown: Status) -> list[Finding]:
    """All at once. One that cannot run has the status `unknown`, and stops no other."""

    async def run(name: str, check: Check) -> list[Finding]:
        try:
            findings = await check(site)
        except (GpuweaveError, msgspec.DecodeError) as error:
            is_forbidden = isinstance(error, KubeRefusal) and error.status == HTTPStatus.FORBIDDEN
            fix = "run this as a cluster administrator" if is_forbidden else ""
            findings = [Finding(unknown, f"not checked: {error}", fix)]
        return [replace(finding, check=name) for finding in findings]

    # Unlike gather, a group that is cancelled waits for each check to clean up.
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(run(*named)) for named in checks.items()]
    return [finding for task in tasks for finding in task.result()]

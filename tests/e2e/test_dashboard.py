from contextlib import asynccontextmanager
from functools import partial

from benchmarks.dashboard import dashboard_of
from benchmarks.proxy import proxy_for
from gpuweave.cli.reading import read_cluster
from gpuweave.dashboard.running import running_dashboard
from gpuweave.sandbox.install import apply
from gpuweave.sandbox.probes import wait_for_allocator, wait_for_service
from gpuweave.shared.api.egpu import EGPUS
from gpuweave.shared.api.names import API_VERSION
from gpuweave.shared.api.pool import GPU_POOLS
from gpuweave.shared.api.quota import GPU_QUOTAS
from gpuweave.shared.bus.client import Bus
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.placement.machine import CardKind
from tests.support.builders import GIB, machine
from tests.support.cloud import ONE
from tests.support.pages import search, shows, texts
from tests.support.world import eventually

HOSTILE = "<img src=x onerror=alert(1)>"


@asynccontextmanager
async def having(world, kind, name, spec, namespace="default"):
    names = {GPU_QUOTAS: "GPUResourceQuota", EGPUS: "EGPU", GPU_POOLS: "GPUPool"}
    metadata = {"name": name, "namespace": namespace}
    item = {"apiVersion": API_VERSION, "kind": names[kind], "metadata": metadata, "spec": spec}
    await apply(world.kube, kind, item)
    try:
        yield
    finally:
        await world.kube.delete(kind.path(namespace, name))


def claim(name, namespace="default"):
    return {"id": name, "namespace": namespace, "request": {"vram": "1Gi"}, "leaseSeconds": 600}


async def test_the_command_shows_everything_live_and_as_text(world, cloud, page):
    await world.add_nodes(machine("n1", 1, CardKind(f"T4 {HOSTILE}", 16 * GIB, 65_000)))
    await cloud.sell(ONE, faults={"one": "never-joins"})
    await cloud.pool()
    await world.run("half", {"share": "0.5"})
    await world.create("far", {"share": "1", "gpupool": "burst"})
    await world.ask("gpu.allocate", claim(HOSTILE))
    slice_ = {"nodeName": "n1", "gpu": ["0"], "resources": {"capacity": {"QGPUMemory": "2"}}}
    async with (
        having(world, GPU_POOLS, "default", {"pricing": {"perGiBHour": "2"}}, ""),
        having(world, GPU_QUOTAS, "team", {"total": {"vram": "44Gi"}}),
        having(world, EGPUS, "kept", slice_),
        dashboard_of(world.sandbox) as (url, _),
    ):
        await page.open(url)
        await shows(page, "#cards .row", f"n1 #0 T4 {HOSTILE} 11 / 16 50%")
        await shows(page, ".holders .name", f"claim{HOSTILE}", "half", "EGPUkept")
        await shows(page, "#quotas .row", "default/team 11 of 44 GiB")
        await shows(page, "#bought .row", "Launching")
        await shows(page, "#totals dd", "1 of 1", "69%", "0", "1", "0", "1", "22.00")
        await shows(page, "#status", "Live")

        await page.click("#cards .row")
        await shows(page, "dialog[open] td:first-child", f"default/{HOSTILE}", "half", "kept")
        await world.ask("gpu.release", {"id": HOSTILE})
        await world.delete("half")
        await shows(page, "dialog[open] td:first-child", "kept")
        await page.press("Escape")

        await world.create("odd", {"share": "0.1", "gpu-model": HOSTILE.replace("x", "y")})
        message = (await world.waiting("odd", "<img"))["message"]
        await search(page, "default/odd")
        await shows(page, "#waiting .row", message)
        assert await texts(page, "main img, dialog img, #cards .row") == []
        assert all(address.startswith(url) for address in page.requested)


async def test_a_namespace_and_a_context_are_honoured(world, page):
    await world.add_nodes(machine("n1", 2))
    await world.run("whole", {"share": "1"})
    await world.create("late", {"share": "1", "gpu-count": "2"})
    await world.ask("gpu.allocate", claim("theirs", "other"))
    async with dashboard_of(world.sandbox, "-n", "other") as (url, _):
        await page.open(url)
        await shows(page, "#scope, #cards .row, #waiting .row", "namespace other", "theirs")
    refused = await world.cli("dashboard", "--context", "absent")
    assert (refused.status, refused.stdout) == (1, "")
    assert "absent" in refused.stderr


async def test_it_says_what_is_missing_and_recovers(world, page, tmp_path):
    box = world.sandbox
    await world.add_nodes(machine("n1"))

    async def cut(request, _):
        request.transport.close()
        raise ConnectionResetError

    async with (
        proxy_for(box.kubeconfig, tmp_path) as proxy,
        await Kube.connect(proxy.kubeconfig) as kube,
        running_dashboard(
            kube,
            await read_cluster(kube, only_holdings=True),
            partial(Bus.connect, box.bus_access, "test"),
            poll_seconds=0.2,
        ) as url,
    ):
        await page.open(url)
        await shows(page, "#status, .holders", "Live", "free")

        proxy.rules.append((lambda _: True, cut))
        for path in proxy.watched:
            proxy.cut_watches(path)
        await shows(page, "#status, #notes", "Cluster lost", "cannot reach the API server")
        await world.run("meanwhile", {"share": "0.5"})
        proxy.rules.clear()
        await shows(page, "#status, .holders", "Live", "meanwhile")

        await box.stop("controller")
        try:
            await shows(page, "#status, #cost .notes", "Live, in part", "Asking controller")
            await box.stop("nats")
            await shows(page, "#notes", "Without the bus")
            await world.delete("meanwhile")
            await shows(page, ".holders", "free")
        finally:
            await box.start("nats")
            await box.start("controller")
            await wait_for_allocator(box.bus_access)
            await wait_for_service(box.bus_access, "controller")
        await shows(page, ".notes:not(:empty)")

        async def connected():
            return world.bus.nats.is_connected

        await eventually(connected)
        await world.ask("gpu.allocate", claim("later"))
        await shows(page, ".holders", "later")

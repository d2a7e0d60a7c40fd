"""The webhook's settings, and what it starts."""

from collections.abc import Callable
from typing import Annotated

from aiohttp import web
from msgspec import Meta
from prometheus_client import Gauge

from gpuweave.services.webhook.admit import Defaults
from gpuweave.services.webhook.caps import CAPS_CONFIG_MAP, Caps
from gpuweave.services.webhook.gate import Gate
from gpuweave.services.webhook.keeper import CertificateKeeper
from gpuweave.services.webhook.link import BusLink
from gpuweave.services.webhook.lookups import Lookup
from gpuweave.services.webhook.quotas import QuotaAnswers
from gpuweave.services.webhook.review import Reviewer
from gpuweave.services.webhook.server import ReviewServer
from gpuweave.shared.api.meta import CONFIG_MAPS, ConfigMap
from gpuweave.shared.api.pool import GPU_POOLS, GpuPool
from gpuweave.shared.api.profile import PROFILES, WorkloadProfile
from gpuweave.shared.bus.access import service_access
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.kube.client import Kube
from gpuweave.shared.kube.informer import watch_one
from gpuweave.shared.requests.profiles import QOS_LEVELS
from gpuweave.shared.runner import Runtime, Service
from gpuweave.shared.settings import Port, Settings

_DAY = 24 * 3600
_NAME_OR_EMPTY = Meta(pattern=r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$", max_length=253)


class WebhookSettings(Settings, frozen=True, kw_only=True):
    tls_port: Port = 8443
    runtime_class: Annotated[str, _NAME_OR_EMPTY] = "nvidia"
    """Set on GPU pods that name none. Empty sets none."""
    certificate_seconds: Annotated[int, Meta(ge=10, le=3650 * _DAY)] = 90 * _DAY
    """A certificate's lifetime. It is replaced halfway through."""
    qos_low_class: Annotated[str, _NAME_OR_EMPTY] = ""
    qos_medium_class: Annotated[str, _NAME_OR_EMPTY] = ""
    qos_high_class: Annotated[str, _NAME_OR_EMPTY] = ""
    qos_critical_class: Annotated[str, _NAME_OR_EMPTY] = ""
    other_schedulers: str = ""
    """Comma-separated. We stand in for these, as for the dialects' own schedulers."""

    def defaults(self) -> Defaults:
        classes = {level: getattr(self, f"qos_{level}_class") for level in QOS_LEVELS}
        schedulers = frozenset(self.other_schedulers.replace(",", " ").split())
        return Defaults(self.runtime_class, classes, schedulers)


async def main(runtime: Runtime, settings: WebhookSettings) -> None:
    async with runtime.kube.separate_pool() as watches, runtime.loops():
        await _serve(runtime, settings, await _gate(runtime, settings, watches))


async def _gate(runtime: Runtime, settings: WebhookSettings, watches: Kube) -> Gate:
    link = BusLink(service_access(settings, "webhook"))
    profiles = Lookup(runtime.kube, watches, PROFILES, WorkloadProfile)
    pools = Lookup(runtime.kube, watches, GPU_POOLS, GpuPool)
    quotas = QuotaAnswers(watches, link.bus)
    runtime.spawn("NATS", link.run())
    runtime.spawn("profile watch", profiles.informer.run())
    runtime.spawn("pool watch", pools.informer.run())
    runtime.spawn("quota watch", quotas.watch.informer.run())
    await profiles.informer.synced.wait()
    await pools.informer.synced.wait()
    await quotas.watch.informer.synced.wait()
    defaults = settings.defaults()._replace(caps=await _watch_caps(runtime, settings, watches))
    return Gate(defaults, profiles, pools, quotas, link.bus)


async def _watch_caps(runtime: Runtime, settings: Settings, watches: Kube) -> Callable[[], Caps]:
    watch = watch_one(watches, CONFIG_MAPS, settings.namespace, CAPS_CONFIG_MAP, ConfigMap)
    runtime.spawn("caps watch", watch.run())
    await watch.synced.wait()
    return lambda: Caps.read(found.data if (found := watch.only()) else {})


async def _serve(runtime: Runtime, settings: WebhookSettings, gate: Gate) -> None:
    keeper = CertificateKeeper(runtime.kube, settings.namespace, settings.certificate_seconds)
    runtime.spawn("secret watch", keeper.secrets.run())
    runtime.spawn("configuration watch", keeper.configurations.run())
    runtime.spawn("certificates", keeper.run())
    Gauge(
        "gpuweave_webhook_certificate_expiry_timestamp_seconds",
        "When the certificate being served expires.",
        registry=runtime.metrics,
    ).set_function(keeper.expires_at)
    await keeper.loaded.wait()

    server = ReviewServer(Reviewer(gate, runtime.tracer, runtime.metrics))
    await server.runner.setup()
    try:
        await _listen(server.runner, keeper, settings)
        runtime.ready()
        await runtime.stopping()
        await server.leave()
    finally:
        await server.runner.cleanup()


async def _listen(
    runner: web.ServerRunner, keeper: CertificateKeeper, settings: WebhookSettings
) -> None:
    # With reuse_port, replicas on one machine share an address as they would share a Service.
    site = web.TCPSite(
        runner,
        settings.host,
        settings.tls_port,
        ssl_context=keeper.tls,
        reuse_port=True,
        backlog=1024,
    )
    try:
        await site.start()
    except OSError as error:
        raise GpuweaveError(
            f"cannot listen on {settings.host}:{settings.tls_port}: {error.strerror}. "
            "Set GPUWEAVE_TLS_PORT to a free port"
        ) from error


SERVICE = Service("webhook", WebhookSettings, main)

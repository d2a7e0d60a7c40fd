"""The webhook's settings, and its HTTPS server."""

import asyncio
from functools import partial
from http import HTTPStatus
from typing import Annotated

from aiohttp import web
from msgspec import Meta
from prometheus_client import Gauge

from gpuweave.services.webhook.admit import Defaults
from gpuweave.services.webhook.keeper import CertificateKeeper
from gpuweave.services.webhook.review import Reviewer, read_review
from gpuweave.shared.errors import GpuweaveError
from gpuweave.shared.requests.pod_request import QOS_LEVELS
from gpuweave.shared.runner import Runtime, Service
from gpuweave.shared.settings import Port, Settings

_DAY = 24 * 3600
# A review holds the pod twice at most, and the API server takes no body over 3 MiB.
_LARGEST_REVIEW = 8 << 20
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

    def defaults(self) -> Defaults:
        classes = {level: getattr(self, f"qos_{level}_class") for level in QOS_LEVELS}
        return Defaults(self.runtime_class, classes)


def review_server(reviewer: Reviewer) -> web.Server:
    """aiohttp's low-level server: there is one path, and routing it would slow every review."""

    async def mutate(call: web.BaseRequest) -> web.Response:
        try:
            request = read_review(await call.read())
        except (ValueError, RecursionError) as error:
            text = f"expected an AdmissionReview: {error}\n"
            return web.Response(status=HTTPStatus.BAD_REQUEST, text=text)
        reply = reviewer.review(request, call.headers.get("traceparent"))
        return web.Response(body=reply, content_type="application/json")

    loop = asyncio.get_running_loop()
    calls = partial(web.BaseRequest, loop=loop, client_max_size=_LARGEST_REVIEW)
    return web.Server(mutate, request_factory=calls, access_log=None)


async def main(runtime: Runtime, settings: WebhookSettings) -> None:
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

    reviewer = Reviewer(settings.defaults(), runtime.tracer, runtime.metrics)
    runner = web.ServerRunner(review_server(reviewer), shutdown_timeout=2)
    await runner.setup()
    try:
        await _listen(runner, keeper, settings)
        runtime.ready()
        await runtime.stopping()
    finally:
        await runner.cleanup()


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

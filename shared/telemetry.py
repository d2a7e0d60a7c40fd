"""Structured logs and traces."""

import logging
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gpuweave.shared.api.meta import timestamp

_FLUSH_SECONDS = 2.0
_SPAN_QUEUE = 16384
_W3C = TraceContextTextMapPropagator()


class _JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            line["traceId"] = trace.format_trace_id(span.trace_id)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


def configure_logs(service: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(service))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)


@contextmanager
def tracing(service: str, environ: Mapping[str, str]) -> Iterator[trace.Tracer]:
    """Spans are always made, so that ids flow on. They leave only if an OTLP endpoint is set."""
    provider = TracerProvider(
        resource=Resource.create({"service.name": service, "service.namespace": "gpuweave"}),
        shutdown_on_exit=False,
    )
    if environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or environ.get(
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
    ):
        # Imported late: protobuf is slow to load.
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), _SPAN_QUEUE, 1000))
    try:
        yield provider.get_tracer("gpuweave")
    finally:
        # With the collector down, shutdown() blocks for a pod's whole grace period.
        flush = threading.Thread(target=provider.shutdown, daemon=True)
        flush.start()
        flush.join(_FLUSH_SECONDS)


def parent_context(traceparent: str | None) -> Context:
    """The context under which to continue a trace. A missing or bad value starts a new one."""
    return _W3C.extract({"traceparent": traceparent}, Context()) if traceparent else Context()


def traceparent_of(span: trace.Span) -> str | None:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, trace.set_span_in_context(span))
    return carrier.get("traceparent")

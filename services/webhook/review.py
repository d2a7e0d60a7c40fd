"""Answers one AdmissionReview, with its span and its metrics."""

import logging
import time
from http import HTTPStatus
from typing import Any

import msgspec
from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, StatusCode, Tracer
from prometheus_client import CollectorRegistry, Histogram

from gpuweave.services.webhook.admit import admit_ephemeral_containers
from gpuweave.services.webhook.gate import Call, Gate, ServiceDown
from gpuweave.services.webhook.patch import Admission
from gpuweave.services.webhook.pod import ReviewedPod
from gpuweave.shared.api import names
from gpuweave.shared.api.decoding import decode_json
from gpuweave.shared.api.meta import Record
from gpuweave.shared.kube.client import KubeError
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.telemetry import parent_context, traceparent_of

log = logging.getLogger(__name__)

_OUTCOMES = ("patched", "unchanged", "refused", "failed")
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.005, 0.025, 0.1, 1)


class Request(Record, frozen=True):
    uid: str
    object: msgspec.Raw
    old_object: msgspec.Raw = msgspec.Raw(b"null")
    namespace: str = ""
    sub_resource: str = ""
    dry_run: bool = False


class _Review(Record, frozen=True):
    request: Request


def read_review(body: bytes) -> Request:
    """Raises ValueError if `body` is not an AdmissionReview."""
    return decode_json(body, _Review).request


def allowed(request: Request, admission: Admission) -> bytes:
    response: dict[str, Any] = {"uid": request.uid, "allowed": True}
    if admission.patch:
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(admission.patch)}
    if admission.warnings:
        response["warnings"] = admission.warnings
    return _reply(response)


def refused(request: Request, status: HTTPStatus, message: str) -> bytes:
    result = {"code": status.value, "message": message}
    return _reply({"uid": request.uid, "allowed": False, "status": result})


def _reply(response: dict[str, Any]) -> bytes:
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )


class Reviewer:
    def __init__(self, gate: Gate, tracer: Tracer, metrics: CollectorRegistry) -> None:
        self._gate = gate
        self._tracer = tracer
        seconds = Histogram(
            "gpuweave_admission_seconds",
            "Time to review a pod, by outcome.",
            ["outcome"],
            buckets=_BUCKETS,
            registry=metrics,
        )
        self._seconds = {outcome: seconds.labels(outcome) for outcome in _OUTCOMES}

    async def review(self, request: Request, enrolled: bool, header: str | None) -> bytes:
        """`header` is the call's traceparent. Whatever goes wrong, the pod is refused."""
        started = time.perf_counter()
        try:
            admission = await self._admit(request, enrolled, header)
            outcome = "patched" if admission.patch else "unchanged"
            reply = allowed(request, admission)
        except RequestError as error:
            outcome, reply = "refused", refused(request, HTTPStatus.BAD_REQUEST, str(error))
        except msgspec.ValidationError as error:
            message = f"the pod is not well formed: {error}"
            outcome, reply = "refused", refused(request, HTTPStatus.BAD_REQUEST, message)
        except (ServiceDown, KubeError) as error:
            outcome, reply = "failed", refused(request, HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except Exception:
            log.exception("cannot review a pod in namespace %s", request.namespace)
            message = "gpuweave could not review this pod: see the webhook's log"
            outcome, reply = "failed", refused(request, HTTPStatus.INTERNAL_SERVER_ERROR, message)
        self._seconds[outcome].observe(time.perf_counter() - started)
        return reply

    async def _admit(self, request: Request, enrolled: bool, header: str | None) -> Admission:
        pod = decode_json(request.object, ReviewedPod)
        on_pod = pod.metadata.annotations.get(names.TRACEPARENT)
        parent = parent_context(on_pod)
        has_trace = on_pod and trace.get_current_span(parent).get_span_context().is_valid
        span = self._tracer.start_span(
            "admit",
            parent if has_trace else parent_context(header),
            SpanKind.SERVER,
            # A pod has no UID yet, and mostly no name.
            {"k8s.namespace.name": request.namespace},
        )
        outer = context.attach(trace.set_span_in_context(span))
        try:
            if request.sub_resource == "ephemeralcontainers":
                return admit_ephemeral_containers(pod, decode_json(request.old_object, ReviewedPod))
            call = Call(request.namespace, enrolled, request.dry_run)
            return await self._gate.admit(pod, call, None if has_trace else traceparent_of(span))
        except Exception as error:
            span.set_status(StatusCode.ERROR, str(error))
            raise
        finally:
            context.detach(outer)
            span.end()

"""The GPUWorkload and GPUConnection resources, and the labels of their pods."""

from typing import Annotated, Any

from msgspec import Meta

from gpuweave.shared.api.meta import Condition, Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION, PREFIX

WORKLOADS = Kind(API_VERSION, "gpuworkloads")
CONNECTIONS = Kind(API_VERSION, "gpuconnections")

# A user writes these on a client.
WORKLOAD = f"{PREFIX}workload"
DEDICATED = f"{PREFIX}dedicated-worker"
# Admission writes these on a client.
CLIENT_LABEL = f"{PREFIX}client"
REMOTE = f"{PREFIX}remote"
# The controller writes these on a worker.
OWNER_LABEL = f"{PREFIX}worker-of"
REVISION_LABEL = f"{PREFIX}worker-revision"
PORT_LABEL = f"{PREFIX}worker-port"
CLIENT_REQUEST = f"{PREFIX}client-request"

DEFAULT_PORT = 8000
_MOST_WORKERS = 1000


class TemplateMeta(Record, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class PodTemplate(Record, frozen=True):
    spec: Annotated[
        dict[str, Any],
        Meta(
            description="A pod's spec. It is checked when a worker is created.",
            extra_json_schema={"x-kubernetes-preserve-unknown-fields": True},
        ),
    ]
    metadata: TemplateMeta = TemplateMeta()


class WorkloadSpec(Record, frozen=True):
    template: PodTemplate
    replicas: Annotated[
        int, Meta(ge=0, le=_MOST_WORKERS, description="How many shared workers to keep.")
    ] = 1
    port: Annotated[int, Meta(ge=1, le=65535, description="Where a worker listens.")] = DEFAULT_PORT


class Setback(Record, frozen=True):
    """The last worker that ended or was refused. No other starts before `retry_at`."""

    revision: str
    count: Annotated[int, Meta(description="How many came in a row.")]
    retry_at: Annotated[float, Meta(description="In seconds since 1970.")]
    reason: str
    message: str


class WorkloadStatus(Record, frozen=True, omit_defaults=False):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    updated_replicas: int = 0
    peak_ready: Annotated[
        int, Meta(description="The most workers ready at once since a rollout began.")
    ] = 0
    selector: str = ""
    setback: Setback | None = None
    conditions: tuple[Condition, ...] = ()


class GpuWorkload(KubeObject, frozen=True):
    """A set of worker pods, made from one template."""

    spec: WorkloadSpec
    status: WorkloadStatus | None = None


class RemoteWorker(Record, frozen=True):
    """The worker of a TensorFusion remote-mode pod. Its image is its pool's."""

    request: Annotated[str, Meta(description=f"In the form of {PREFIX}request.")]
    pool: str = ""
    qos: str = ""


class ConnectionSpec(Record, frozen=True):
    workload: Annotated[str, Meta(description="A GPUWorkload of this namespace.")] = ""
    dedicated: Annotated[
        bool, Meta(description="Start a worker for this client alone, from the template.")
    ] = False
    remote: (
        Annotated[RemoteWorker, Meta(description="A worker of its own, in place of a workload.")]
        | None
    ) = None


class ConnectionStatus(Record, frozen=True):
    observed_generation: int = 0
    worker: str = ""
    address: Annotated[str, Meta(description="IP:PORT. Empty while no worker is ready.")] = ""
    setback: Setback | None = None
    conditions: tuple[Condition, ...] = ()


class GpuConnection(KubeObject, frozen=True):
    """A client's link to one worker. It is named after the client's pod."""

    spec: ConnectionSpec
    status: ConnectionStatus | None = None

"""The WorkloadProfile resource."""

from typing import Annotated

from msgspec import Meta

from gpuweave.shared.api.meta import Condition, Kind, KubeObject, Record
from gpuweave.shared.api.names import API_VERSION

PROFILES = Kind(API_VERSION, "workloadprofiles")

_Value = Annotated[int | str, Meta(description="As the annotation of the same name.")] | None


class ProfileSpec(Record, frozen=True):
    share: _Value = None
    vram_request: _Value = None
    vram_limit: _Value = None
    tflops_request: _Value = None
    tflops_limit: _Value = None
    gpu_count: _Value = None
    gpu_model: _Value = None
    qos: _Value = None
    gpupool: _Value = None


class ProfileStatus(Record, frozen=True):
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()


class WorkloadProfile(KubeObject, frozen=True):
    """A named request, from which a pod takes the values that it does not give itself."""

    spec: ProfileSpec = ProfileSpec()
    status: ProfileStatus | None = None

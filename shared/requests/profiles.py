"""Amounts merged field by field: a pod's own over its profile's over the namespace's defaults."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import asdict

from gpuweave.shared.api.amounts import thousandths, whole_mib
from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.api.quota import QuotaDefaults
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.requests.errors import RequestError
from gpuweave.shared.requests.fields import Fields, Notes
from gpuweave.shared.requests.keys import POOL, PROFILE, QOS
from gpuweave.shared.requests.native import ABSOLUTE_KEYS, AMOUNT_KEYS, read_amounts
from gpuweave.shared.requests.reading import Context
from gpuweave.shared.requests.values import read_gflops, read_name, read_pool_name, read_vram_mib

QOS_LEVELS = ("low", "medium", "high", "critical")
NO_PROFILE = ProfileSpec()
NO_DEFAULTS = QuotaDefaults()


class Layers(NamedTuple):
    written: tuple[tuple[str, str], ...]
    """The pod's values, by the names of AMOUNT_KEYS."""
    profile: ProfileSpec = NO_PROFILE
    defaults: QuotaDefaults = NO_DEFAULTS
    hidden: tuple[str, ...] = ()
    """Keys that the pod has answered in some other way."""


def profile_problems(spec: ProfileSpec) -> list[str]:
    """Empty if pods can use the profile."""
    return list(_problems(spec))


def named_profile(fields: Fields, context: Context) -> ProfileSpec:
    """The profile that a pod names. A missing or invalid one is noted as a problem."""
    if (name := fields.value(PROFILE, read_name)) is None:
        return NO_PROFILE
    if (spec := context.profile(name)) is None:
        fields.refuse(PROFILE, "is not a WorkloadProfile of this namespace: create it first")
    elif problems := _problems(spec):
        fields.refuse(PROFILE, f"is not valid: correct its {'; '.join(problems)}")
    else:
        return spec
    return NO_PROFILE


def read_qos(fields: Fields, profile: ProfileSpec) -> str | None:
    if QOS not in fields:
        return None if profile.qos is None else str(profile.qos).strip().lower()
    if (level := fields.values[QOS].strip().lower()) not in QOS_LEVELS:
        fields.refuse(QOS, f"is not a level: write {', '.join(QOS_LEVELS)}")
    return level


# Exact arithmetic is slow, and the replicas of a workload all ask alike.
@lru_cache(maxsize=4096)
def read_layers(layers: Layers, prefix: str) -> GpuRequest:
    """Raises RequestError, in which the pod's own keys have `prefix`."""
    written = dict(layers.written)
    merged = _filled(written, _profile_values(layers.profile), layers.hidden)
    defaults = _filled(merged, _default_values(layers.defaults), layers.hidden)

    def spell(key: str) -> str:
        if key in defaults and key not in merged:
            return f"the GPUResourceQuota's defaults.{key.removesuffix('-request')}"
        return prefix + key

    return read_amounts(defaults, spell)


@lru_cache(maxsize=1024)
def _problems(spec: ProfileSpec) -> tuple[str, ...]:
    values, notes = _profile_values(spec), Notes.empty()
    fields = Fields(values, notes, _spell_field)
    read_qos(fields, NO_PROFILE)
    fields.value(POOL, read_pool_name)
    try:
        if any(key in values for key in AMOUNT_KEYS):
            read_amounts(values, _spell_field)
    except RequestError as error:
        return (*error.problems, *notes.problems)
    return tuple(notes.problems)


def _spell_field(key: str) -> str:
    first, *rest = key.split("-")
    return f"spec.{first}{''.join(map(str.title, rest))}"


def _profile_values(spec: ProfileSpec) -> dict[str, str]:
    return {
        field.replace("_", "-"): str(value)
        for field, value in asdict(spec).items()
        if value is not None
    }


def _default_values(defaults: QuotaDefaults) -> dict[str, str]:
    values = {}
    if defaults.vram and whole_mib(defaults.vram):
        values["vram-request"] = str(defaults.vram)
    if defaults.tflops and thousandths(defaults.tflops):
        values["tflops-request"] = str(defaults.tflops)
    return values


def _filled(
    above: Mapping[str, str], below: Mapping[str, str], hidden: Collection[str]
) -> dict[str, str]:
    """`above`, and those values of `below` that do not contradict it."""
    dropped = set(hidden)
    if "share" in above:
        dropped.update(ABSOLUTE_KEYS)
    if any(key in above for key in ABSOLUTE_KEYS):
        dropped.add("share")
    merged = {**below, **above}
    for resource, read in (("vram", read_vram_mib), ("tflops", read_gflops)):
        request, limit = f"{resource}-request", f"{resource}-limit"
        if _exceeds(merged.get(request), merged.get(limit), read):
            dropped.update((request, limit))
    return {key: value for key, value in merged.items() if key in above or key not in dropped}


def _exceeds(request: str | None, limit: str | None, read: Callable[[str], int]) -> bool:
    try:
        return request is not None and limit is not None and read(request) > read(limit)
    except ValueError:
        # Reading the merged values reports it, with the key.
        return False

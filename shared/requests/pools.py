"""The pool that a pod names: itself, in TensorFusion's key, or through its profile."""

from gpuweave.shared.api import names
from gpuweave.shared.api.pool import DEFAULT
from gpuweave.shared.api.profile import ProfileSpec
from gpuweave.shared.requests.errors import shown
from gpuweave.shared.requests.fields import Fields
from gpuweave.shared.requests.keys import POOL
from gpuweave.shared.requests.reading import Context
from gpuweave.shared.requests.values import read_pool_name


def read_pool(ours: Fields, fused: Fields, context: Context, *profiles: ProfileSpec) -> str:
    """Empty if the pod may run in any."""
    name = ours.value(POOL, read_pool_name)
    if POOL in fused:
        theirs = fused.values[POOL].strip()
        if not _exists(theirs, context):
            fused.warn(POOL, "is ignored: gpuweave has no GPUPool of that name")
        elif name not in (None, theirs):
            ours.refuse(POOL, f"disagrees with {fused.quote(POOL)}: remove one")
        else:
            name = theirs
    name = name or next((str(p.gpupool).strip() for p in profiles if p.gpupool), "")
    if name and not _exists(name, context):
        ours.notes.warnings.append(
            f"{names.POOL}: {shown(name)} is not a GPUPool: the pod waits until one is made"
        )
    return name


def _exists(name: str, context: Context) -> bool:
    return name == DEFAULT or context.pool(name) is not None
